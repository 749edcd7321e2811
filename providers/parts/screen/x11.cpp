#include <strings.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cctype>
#include <cstddef>
#include <memory>
#include <sstream>
#include <stop_token>
#include <string>
#include <vector>

#include <hutch/messages/computer.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/keyed_queue.hpp>
#include <hutch/providers/parts/network/relay.hpp>
#include <hutch/providers/parts/screen/keyboard.hpp>
#include <hutch/providers/parts/screen/picture.hpp>
#include <hutch/providers/parts/screen/program.hpp>
#include <hutch/providers/parts/screen/x11.hpp>

namespace hutch::x11 {
namespace {

// The command lines that give valid input to the X server.
namespace xdotool {

using Arguments = std::vector<std::string>;

using std::to_string;

/// X's names are case-sensitive, and not what is printed on the keys.
constexpr std::array<std::pair<const char*, const char*>, 22> usual_names{{
    {"enter", "Return"},        {"return", "Return"},  {"esc", "Escape"},
    {"escape", "Escape"},       {"tab", "Tab"},        {"space", "space"},
    {"backspace", "BackSpace"}, {"delete", "Delete"},  {"insert", "Insert"},
    {"home", "Home"},           {"end", "End"},        {"pageup", "Page_Up"},
    {"pagedown", "Page_Down"},  {"up", "Up"},          {"down", "Down"},
    {"left", "Left"},           {"right", "Right"},    {"arrowup", "Up"},
    {"arrowdown", "Down"},      {"arrowleft", "Left"}, {"arrowright", "Right"},
    {"cmd", "super"},
}};

std::string x_name(const std::string& name) {
  for (const auto& [usual, proper] : usual_names) {
    if (::strcasecmp(name.c_str(), usual) == 0) {
      return proper;
    }
  }
  return name;
}

void append(Arguments& arguments, const Arguments& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
}

Arguments move_to(Point point) {
  return {"mousemove", to_string(point.x), to_string(point.y)};
}

Arguments starting_at(std::optional<Point> point) {
  Arguments arguments{"xdotool"};
  if (point) {
    append(arguments, move_to(*point));
  }
  return arguments;
}

/// X numbers the buttons from 1, and the wheel's directions from 4, in the order of the enums.
std::string number_of(MouseButton button) {
  return to_string(1 + static_cast<int>(button));
}

std::string number_of(ScrollDirection direction) {
  return to_string(4 + static_cast<int>(direction));
}

Arguments clicks(std::optional<Point> at, const std::string& button, std::uint32_t count) {
  auto arguments = starting_at(at);
  append(arguments, {"click", "--repeat", to_string(count), "--delay", "10", button});
  return arguments;
}

/// Presses keys, by name or by code, one after another.
Arguments strike(const Arguments& keys) {
  Arguments arguments{"xdotool", "key", "--delay", "4"};
  append(arguments, keys);
  return arguments;
}

Arguments command(const input::Move& move) {
  return starting_at(move.to);
}

Arguments command(const input::Click& click) {
  return clicks(click.at, number_of(click.button), click.count);
}

Arguments command(const input::Scroll& scroll) {
  return clicks(scroll.at, number_of(scroll.direction), scroll.amount);
}

Arguments command(const input::Drag& drag) {
  // Programs tell a drag from a click by the motion on the way.
  constexpr int steps = 8;
  const auto& [from, to, button] = drag;
  auto arguments = starting_at(from);
  append(arguments, {"mousedown", number_of(button)});
  for (int step = 1; step <= steps; ++step) {
    append(arguments, move_to({from.x + (to.x - from.x) * step / steps,
                               from.y + (to.y - from.y) * step / steps}));
    append(arguments, {"sleep", "0.01"});
  }
  append(arguments, {"mouseup", number_of(button)});
  return arguments;
}

Arguments command(const input::Key& press) {
  // The last '+' keeps xdotool from taking a name such as "Help" for its next command.
  std::string keys;
  std::istringstream names{press.key};
  for (std::string name; std::getline(names, name, '+');) {
    // People write ctrl+L for the key L, and xdotool would add Shift to make a capital.
    if (name.size() == 1 && name != press.key) {
      name[0] = static_cast<char>(std::tolower(name[0]));
    }
    keys += x_name(name) + '+';
  }
  return strike({keys});
}

}  // namespace xdotool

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
  explicit Server(DesktopOptions options) : options_(std::move(options)) {}

  /// A new connection to it. It is started first, if it has not been or has died.
  Result<Fd> connect(const std::stop_token& stop);

 private:
  Result<void> restart(const std::stop_token& stop);
  Result<Fd> dial(const std::stop_token& stop) const;

  const DesktopOptions options_;
  KeyedQueue connecting_;
  std::unique_ptr<Program> xvfb_;
};

constexpr Duration patience = std::chrono::seconds{60};

std::vector<std::string> xvfb_command(ScreenSize screen) {
  return {"Xvfb", display_name, "-screen", "0",
          fmt::format("{}x{}x24", screen.width, screen.height), "-fbdir", "/dev/shm",
          // Xvfb prints there once it is ready, and then makes no lock file to outlive a stop.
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
  HUTCH_LET(started, Program::start(*options_.commands, xvfb_command(options_.screen)));
  xvfb_ = std::move(started);
  auto ready = xvfb_->await_output(patience, stop);
  if (!ready) {
    // The next call must not find the server half started.
    (void)xvfb_->end(std::chrono::seconds{2}, {});
  }
  return ready;
}

Result<Fd> Server::dial(const std::stop_token& stop) const {
  constexpr std::string_view name = "/tmp/.X11-unix/X0";
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  name.copy(&address.sun_path[1], name.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  HUTCH_LET(socket, options_.open_socket(AF_UNIX, stop));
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
  XDesktop(Services& services, DesktopOptions options)
      : options_(std::move(options)),
        server_(std::make_shared<Server>(options_)),
        acceptor_(std::make_shared<net::Acceptor>(services, max_early_programs)) {}
  ~XDesktop() override { acceptor_->close(); }

  /// Lets a program that comes before the server start it, and relays that one's connection.
  Result<void> await_programs(Stop stop) {
    HUTCH_LET(socket, options_.open_socket(AF_INET, stop));
    HUTCH_LET(listener, listen_on_loopback(std::move(socket), fallback_port));
    const Dialer dial = [server = server_](std::uint16_t /*port*/, Stop stop) {
      return server->connect(stop);
    };
    return acceptor_->listen(std::move(listener),
                             net::tunnels_to(dial, fallback_port, std::chrono::years{1}));
  }

  Result<ScreenSize> size(Stop stop) override {
    HUTCH_TRY(server_->connect(stop));
    return options_.screen;
  }

  Result<Screenshot> screenshot(Stop stop) override {
    HUTCH_TRY(server_->connect(stop));
    auto png = options_.files->read(frame_buffer, stop).and_then([&](const std::string& xwd) {
      return xwd_to_png(xwd, options_.screen);
    });
    if (!png) {
      return Failure{caused_by(
          Errc::internal,
          fmt::format("Cannot read the screen from {}, which a new Xvfb makes anew", frame_buffer),
          png.error())};
    }
    return Screenshot{std::move(*png), options_.screen};
  }

  Result<void> send(const Input& input, Stop stop) override {
    HUTCH_TRY(validate(input, options_.screen));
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
        HUTCH_TRY(options_.files->write({{keymap_file, std::move(stretch.keymap)}}, stop));
        HUTCH_TRY(run({"xkbcomp", "-w", "0", keymap_file, display_name}, stop));
      }
      HUTCH_TRY(run(xdotool::strike(stretch.keys), stop));
    }
    return {};
  }

  /// Gives what the program complained of, although it succeeded.
  Result<std::string> run(std::vector<std::string> argv, Stop stop) const {
    const auto limit = base_time + time_per_argument * std::ssize(argv);
    HUTCH_LET(program, Program::start(*options_.commands, std::move(argv)));
    HUTCH_TRY(program->await_success(limit, stop));
    return program->complaint();
  }

  const DesktopOptions options_;
  std::shared_ptr<Server> server_;
  std::shared_ptr<net::Acceptor> acceptor_;
  KeyedQueue inputs_;
  Keyboard keyboard_;
};

}  // namespace

Env environment() {
  return {{"DISPLAY", display_name}};
}

Result<std::shared_ptr<Desktop>> open_desktop(Services& services, DesktopOptions options,
                                              Stop stop) {
  auto desktop = std::make_shared<XDesktop>(services, std::move(options));
  HUTCH_TRY(desktop->await_programs(stop));
  return desktop;
}

}  // namespace hutch::x11
