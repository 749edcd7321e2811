#include <sys/socket.h>

#include <hutch/providers/parts/network/tunnel.hpp>
#include <hutch/providers/parts/screen/keyboard.hpp>
#include <hutch/providers/parts/screen/picture.hpp>
#include <hutch/providers/parts/screen/server.hpp>
#include <hutch/providers/parts/screen/xdotool.hpp>

namespace hutch::x11 {
namespace {

using Stop = const std::stop_token&;

/// Where a program tries next when it finds no server on the display's Unix socket.
constexpr std::uint16_t fallback_port = 6000;
constexpr std::size_t max_early_programs = 64;

constexpr const char* keymap_file = "/dev/shm/hutch-keymap";

/// An X program has this long, and a little more for each argument, which may be a keystroke.
constexpr Duration base_time = std::chrono::seconds{60};
constexpr Duration time_per_argument{20};

class XDesktop final : public Desktop {
 public:
  XDesktop(Services& services, Site site)
      : site_(std::move(site)),
        server_(std::make_shared<Server>(site_)),
        acceptor_(std::make_shared<net::Acceptor>(services, max_early_programs)) {}
  ~XDesktop() override { acceptor_->close(); }

  /// Lets a program that comes before the server start it, and relays that one's connection.
  Result<void> await_programs(Stop stop) {
    HUTCH_LET(socket, site_.open_socket(AF_INET, stop));
    HUTCH_LET(listener, listen_on_loopback(std::move(socket), fallback_port));
    const Dialer dial = [server = server_](std::uint16_t /*port*/, Stop stop) {
      return server->connect(stop);
    };
    return acceptor_->listen(std::move(listener),
                             net::tunnels_to(dial, fallback_port, std::chrono::years{1}));
  }

  Result<ScreenSize> size(Stop stop) override {
    HUTCH_TRY(server_->connect(stop));
    return site_.screen;
  }

  Result<Screenshot> screenshot(Stop stop) override {
    HUTCH_TRY(server_->connect(stop));
    auto png = site_.files->read(frame_buffer, stop).and_then([&](const std::string& xwd) {
      return xwd_to_png(xwd, site_.screen);
    });
    if (!png) {
      return Failure{caused_by(
          Errc::internal,
          fmt::format("Cannot read the screen from {}, which a new Xvfb makes anew", frame_buffer),
          png.error())};
    }
    return Screenshot{std::move(*png), site_.screen};
  }

  Result<void> send(const Input& input, Stop stop) override {
    HUTCH_TRY(validate(input, site_.screen));
    return input_turns_.take(stop, [&]() -> Result<void> {
      HUTCH_TRY(server_->connect(stop));
      return std::visit([&](const auto& action) { return perform(action, stop); }, input);
    });
  }

 private:
  template <class MouseAction>
  Result<void> perform(const MouseAction& action, Stop stop) {
    HUTCH_TRY(run(xdotool::command(action), stop));
    return {};
  }

  Result<void> perform(const input::Key& press, Stop stop) {
    HUTCH_LET(complaint, run(xdotool::command(press), stop));
    if (complaint.find("No such key name") != std::string::npos) {
      return fail(
          Errc::invalid_argument,
          "'{}' names an unknown key. Use X's names, such as Return, Page_Down, F5 or minus",
          press.key);
    }
    return {};
  }

  Result<void> perform(const input::Type& type, Stop stop) {
    for (auto& stretch : keyboard_.plan(type.text)) {
      if (!stretch.keymap.empty()) {
        HUTCH_TRY(site_.files->write({{keymap_file, std::move(stretch.keymap)}}, stop));
        HUTCH_TRY(run({"xkbcomp", "-w", "0", keymap_file, display_name}, stop));
      }
      HUTCH_TRY(run(xdotool::strike(stretch.keys), stop));
    }
    return {};
  }

  /// Gives what the program complained of, although it succeeded.
  Result<std::string> run(std::vector<std::string> argv, Stop stop) const {
    const auto limit = base_time + time_per_argument * std::ssize(argv);
    HUTCH_LET(program, Program::start(*site_.commands, std::move(argv)));
    HUTCH_TRY(program->await_success(limit, stop));
    return program->complaint();
  }

  const Site site_;
  std::shared_ptr<Server> server_;
  std::shared_ptr<net::Acceptor> acceptor_;
  Turns input_turns_;
  Keyboard keyboard_;
};

}  // namespace

Env environment() {
  return {{"DISPLAY", display_name}};
}

Result<std::shared_ptr<Desktop>> open_desktop(Services& services, Site site, Stop stop) {
  auto desktop = std::make_shared<XDesktop>(services, std::move(site));
  HUTCH_TRY(desktop->await_programs(stop));
  return desktop;
}

}  // namespace hutch::x11
