#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <memory>
#include <stop_token>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/keyed_queue.hpp>
#include <hutch/providers/parts/network/tunnel.hpp>
#include <hutch/providers/parts/screen/keyboard.hpp>
#include <hutch/providers/parts/screen/picture.hpp>
#include <hutch/providers/parts/screen/program.hpp>
#include <hutch/providers/parts/screen/x11.hpp>
#include <hutch/providers/parts/screen/xdotool.hpp>

namespace hutch::x11 {
namespace {

/// Where the server keeps its pixels. It is in memory, so checkpoints and disk limits miss it.
constexpr const char* frame_buffer = "/dev/shm/Xvfb_screen0";

/// Runs `work` once the earlier callers in `queue` are done, unless `stop` comes first.
template <class Work>
std::invoke_result_t<Work> one_at_a_time(KeyedQueue& queue, const std::stop_token& stop,
                                         Work work) {
  const auto turn = queue.wait("screen", stop);
  if (!turn) {
    return fail(Errc::cancelled, "The operation was cancelled");
  }
  return guarded("The screen", work);
}

/// One sandbox's Xvfb. Thread-safe.
class Server {
 public:
  explicit Server(Site site) : site_(std::move(site)) {}

  /// A new connection to it. It is started first, if it has not been or has died.
  Result<Fd> connect(const std::stop_token& stop);

 private:
  Result<void> restart(const std::stop_token& stop);
  Result<Fd> dial(const std::stop_token& stop) const;

  const Site site_;
  KeyedQueue connecting_;
  std::unique_ptr<Program> xvfb_;
};

constexpr Duration patience = std::chrono::seconds{60};

std::vector<std::string> xvfb_command(ScreenSize screen) {
  return {"Xvfb", display_name, "-screen", "0",
          fmt::format("{}x{}x24", screen.width, screen.height), "-fbdir", "/dev/shm",
          // It prints there once it is ready, and then makes no lock file to outlive a stop.
          "-displayfd", "1",
          // That leaves the abstract socket, which belongs to the sandbox's network.
          "-nolisten", "tcp", "-nolisten", "unix",
          // No reset when the last program leaves, and no key repeats while xdotool is held up.
          "-noreset", "-r",
          // No screen saver, whose timer would keep the sandbox from being idle.
          "-s", "0"};
}

Result<Fd> Server::connect(const std::stop_token& stop) {
  return one_at_a_time(connecting_, stop, [&]() -> Result<Fd> {
    // A dead server refuses connections before its end is reported.
    if (xvfb_ && !xvfb_->ended()) {
      if (auto socket = dial(stop); socket || socket.error().code != Errc::not_found) {
        return socket;
      }
    }
    HUTCH_TRY(restart(stop));
    return dial(stop);
  });
}

Result<void> Server::restart(const std::stop_token& stop) {
  if (xvfb_) {
    HUTCH_TRY(xvfb_->end(patience, stop));
  }
  HUTCH_LET(started, Program::start(*site_.commands, xvfb_command(site_.screen)));
  xvfb_ = std::move(started);
  auto ready = xvfb_->await_output(patience, stop);
  if (!ready) {
    // The next call must not find it half started.
    (void)xvfb_->end(std::chrono::seconds{2}, {});
  }
  return ready;
}

Result<Fd> Server::dial(const std::stop_token& stop) const {
  constexpr std::string_view name = "/tmp/.X11-unix/X0";
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  name.copy(&address.sun_path[1], name.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  HUTCH_LET(socket, site_.open_socket(AF_UNIX, stop));
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0) {
    return std::move(socket);
  }
  return errno == ECONNREFUSED ? fail(Errc::not_found, "The X server does not listen")
                               : system_failure(errno, "Cannot reach the X server");
}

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
    return one_at_a_time(inputs_, stop, [&]() -> Result<void> {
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
  KeyedQueue inputs_;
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
