// hutch-agent: PID 1 of a container. It starts the guest that its first argument names, and
// carries the guest's pipes and sockets over its own stdin and stdout. A second argument stands for
// its working directory. It exits, and with it the container, when its stdin ends or the guest
// dies.

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/signal_reset.hpp>
#include <hutch/providers/docker/agent/server.hpp>
#include <hutch/providers/docker/programs.hpp>
#include <hutch/providers/parts/guest/sockets.hpp>

namespace hutch::docker {
namespace {

namespace fs = std::filesystem;

Result<Frame> read_frame(FrameReader& reader) {
  static std::array<char, std::size_t{256} << 10> buffer;
  while (true) {
    HUTCH_LET(frame, reader.next());
    if (frame) {
      return std::move(*frame);
    }
    const auto size = retry_interrupted([] { return ::read(0, buffer.data(), buffer.size()); });
    if (size <= 0) {
      std::_Exit(0);
    }
    reader.feed({buffer.data(), static_cast<std::size_t>(size)});
  }
}

// Whether a path lies in one of the host's directories, in which the agent must make nothing.
bool is_mounted(const fs::path& path, const std::vector<std::string>& mounts) {
  const auto real = [](const fs::path& given) {
    std::error_code unreadable;
    const auto resolved = fs::weakly_canonical(given, unreadable);
    return ((unreadable ? given : resolved) / "").lexically_normal().string();
  };
  return std::any_of(mounts.begin(), mounts.end(),
                     [&](const std::string& mount) { return real(path).starts_with(real(mount)); });
}

// The image's directory, or else the home. If a mount hides it, its nearest parent that exists.
std::string default_directory(const std::string& of_image, const std::vector<std::string>& mounts) {
  fs::path directory = of_image.size() > 1 ? of_image : home_path;
  std::error_code unreadable;
  while (is_mounted(directory, mounts) && !fs::exists(directory, unreadable) &&
         directory.has_relative_path()) {
    directory = directory.parent_path();
  }
  return directory;
}

// The image's variables reach this process as its own.
guest::CommandDefaults defaults_from(const Command& wanted, const std::string& directory) {
  Env env = wanted.env;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto sign = text.find('=');
    if (sign != std::string_view::npos && text != "HOME=/") {
      env.emplace(text.substr(0, sign), text.substr(sign + 1));
    }
  }
  env.insert({{"HOME", home_path}, {"LANG", "C.UTF-8"}});
  return {.env = std::move(env),
          .working_directory = guest::resolve_directory(directory, wanted.cwd)};
}

Result<pid_t> spawn_guest(const char* program, const Fd& socket) {
  const pid_t pid = ::fork();
  if (pid == 0) {
    const std::array<char*, 1> no_variables{};
    reset_signal_actions();
    ::dup2(socket.get(), guest::control_descriptor);
    ::execle(program, program, "confined", nullptr, no_variables.data());
    std::_Exit(127);
  }
  return pid > 0 ? Result<pid_t>{pid} : system_failure(errno, "Cannot start the guest");
}

// Commands share the guest's user, so one can stop it. Only PID 1 is out of their reach.
void tend_children(int signals, pid_t guest) {
  signalfd_siginfo info{};
  while (::read(signals, &info, sizeof info) > 0) {
  }
  int status = 0;
  for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
    if (child == guest && !WIFSTOPPED(status)) {
      std::_Exit(1);
    }
    if (child == guest) {
      ::kill(guest, SIGCONT);
    }
  }
}

Result<void> serve(char* guest_program, const std::string& image_directory) {
  ::prctl(PR_SET_DUMPABLE, 0);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  const Fd children{::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};

  FrameReader reader;
  HUTCH_LET(first, read_frame(reader));
  const auto wanted = launch_in(first).command;
  // These defaults name no program, so their `argv` carries where host directories are mounted.
  const auto& mounts = wanted.argv;
  const auto defaults = defaults_from(wanted, default_directory(image_directory, mounts));
  // If it is not made, each command says that its directory is missing.
  if (std::error_code ignored; !is_mounted(defaults.working_directory, mounts)) {
    fs::create_directories(defaults.working_directory, ignored);
  }

  HUTCH_LET(sockets, guest::make_packet_sockets());
  const auto configure = guest::encode(guest::Configure{});
  if (const int error = guest::send_packet(sockets.first.get(), configure); error != 0) {
    return system_failure(error, "Cannot configure the guest");
  }
  HUTCH_LET(pid, spawn_guest(guest_program, Fd{std::move(sockets.second)}));
  pollfd ready{.fd = sockets.first.get(), .events = POLLIN, .revents = 0};
  if (::poll(&ready, 1, -1) != 1 || (ready.revents & POLLHUP) != 0) {
    return fail(Errc::internal, "The guest did not start");
  }

  HUTCH_LET(reactor, Reactor::start());
  const auto watch =
      reactor->watch(children.get(), POLLIN,
                     [fd = children.get(), pid](auto /*events*/) { tend_children(fd, pid); });
  if (!watch) {
    return Failure{watch.error()};
  }
  const auto buffers = std::make_shared<guest::BufferPool>();
  const auto link =
      std::make_shared<guest::GuestLink>(*reactor, *buffers, std::move(sockets.first), defaults);
  HUTCH_TRY(link->prepare());
  HUTCH_TRY(link->listen([](const std::string& /*reason*/) { std::_Exit(1); }));
  send_frame({.kind = Kind::answer, .id = first.id, .data = Bytes{defaults.working_directory}});

  Server server{*reactor, link};
  while (const auto frame = read_frame(reader)) {
    server.take(*frame);
  }
  std::_Exit(1);
}

}  // namespace
}  // namespace hutch::docker

int main(int count, char** arguments) {
  if (count == 2 || count == 3) {
    std::error_code ignored;
    const std::string directory =
        count == 3 ? arguments[2] : std::filesystem::current_path(ignored).string();
    std::fputs(hutch::docker::serve(arguments[1], directory).error().message.c_str(), stderr);
  }
  return 1;
}
