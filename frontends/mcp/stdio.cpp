#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>

#include <hutch/frontends/mcp/dispatcher.hpp>
#include <hutch/frontends/mcp/stdio.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>

namespace hutch::mcp {
namespace {

constexpr std::size_t max_stdio_calls = 1024;

/// How long calls may still answer after the client has closed stdin, as a shell's pipeline does at
/// once. The SDK's client sends SIGTERM after twice as long.
constexpr Duration parting_grace = std::chrono::seconds{1};

/// How long cancelled calls get to end and say so. The SDK's client sends SIGKILL two seconds after
/// SIGTERM.
constexpr Duration cancelling_grace = std::chrono::milliseconds{900};

/// Stdin and stdout, on which every wait can be cut short.
class Pipes {
 public:
  explicit Pipes(Fd alarm) : alarm_(std::move(alarm)), flags_(::fcntl(STDOUT_FILENO, F_GETFL)) {
    ::fcntl(STDOUT_FILENO, F_SETFL, flags_ | O_NONBLOCK);
  }
  Pipes(const Pipes&) = delete;
  Pipes& operator=(const Pipes&) = delete;
  ~Pipes() { ::fcntl(STDOUT_FILENO, F_SETFL, flags_); }

  /// The next bytes, or none at the end.
  std::string_view read() {
    while (wait_for(STDIN_FILENO, POLLIN)) {
      const auto size = ::read(STDIN_FILENO, buffer_.data(), buffer_.size());
      if (size >= 0 || !is_passing(errno)) {
        return {buffer_.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
      }
    }
    return {};
  }

  /// Waits while the client does not read, which in time stops the reading of its requests too.
  void write_line(std::string line) {
    line += '\n';
    const std::scoped_lock lock{writing_};
    for (std::string_view rest = line; !rest.empty() && !closed_;) {
      const auto size = ::write(STDOUT_FILENO, rest.data(), rest.size());
      if (size >= 0) {
        rest.remove_prefix(static_cast<std::size_t>(size));
      } else if (!is_passing(errno) || !wait_for(STDOUT_FILENO, POLLOUT)) {
        close();
      }
    }
  }

  /// Ends the reading. From now on, only what fits into stdout without a wait is written.
  void interrupt() {
    interrupted_ = true;
    ::eventfd_write(alarm_.get(), 1);
  }

  void close() {
    closed_ = true;
    interrupt();
  }

  bool interrupted() const { return interrupted_; }

 private:
  static bool is_passing(int error) { return error == EAGAIN || error == EINTR; }

  bool wait_for(int fd, short events) const {
    std::array<pollfd, 2> watched{{{fd, events, 0}, {alarm_.get(), POLLIN, 0}}};
    return retry_interrupted([&] { return ::poll(watched.data(), watched.size(), -1); }) > 0 &&
           !interrupted_;
  }

  Fd alarm_;
  int flags_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> closed_ = false;
  std::mutex writing_;
  std::array<char, 65536> buffer_{};
};

/// Gathers one line. If the line is too long, only its `Outline` is kept.
class Line {
 public:
  void add(std::string_view bytes) {
    if (!overflow_ && text_.size() + bytes.size() > max_message_bytes) {
      overflow_.emplace().feed(std::exchange(text_, {}));
    }
    if (overflow_) {
      overflow_->feed(bytes);
    } else {
      text_ += bytes;
    }
  }

  /// A blank line holds no message.
  Packet parse(std::string_view revision) const {
    if (overflow_) {
      return oversized_packet(*overflow_);
    }
    const bool blank = text_.find_first_not_of(" \t\r") == std::string::npos;
    return blank ? Packet{} : parse_packet(text_, revision);
  }

 private:
  std::string text_;
  std::optional<Outline> overflow_;
};

Outlet outlet_to(const std::shared_ptr<Pipes>& pipes) {
  const auto send = [pipes](std::string text) {
    if (!text.empty()) {
      pipes->write_line(std::move(text));
    }
  };
  return {.notify = send, .answer = send};
}

}  // namespace

Result<std::size_t> serve_stdio(const Sandbox& sandbox, const std::stop_token& stop,
                                const std::function<void()>& on_leaving) {
  Fd alarm{::eventfd(0, EFD_CLOEXEC)};
  if (!alarm) {
    return system_failure(errno, "Cannot make an eventfd");
  }
  const auto pipes = std::make_shared<Pipes>(std::move(alarm));
  const std::stop_callback interrupt_on_stop{stop, [&] { pipes->interrupt(); }};
  const auto dispatcher = std::make_shared<Dispatcher>(max_stdio_calls);
  const Client client{.sandbox = sandbox};
  const auto outlet = outlet_to(pipes);

  auto revision = assumed_revision;
  Line line;
  const auto end_line = [&] {
    const auto packet = std::exchange(line, {}).parse(revision);
    for (const auto& message : packet.messages) {
      revision = message.method == Method::initialize ? message.revision : revision;
    }
    dispatcher->dispatch(packet, client, outlet);
  };
  for (auto bytes = pipes->read(); !bytes.empty(); bytes = pipes->read()) {
    for (auto end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
      line.add(bytes.substr(0, end));
      bytes.remove_prefix(end + 1);
      end_line();
    }
    line.add(bytes);
  }
  if (!pipes->interrupted()) {
    end_line();
  }
  on_leaving();
  const bool may_listen = !pipes->interrupted();
  dispatcher->await_answers(may_listen ? parting_grace : Duration::zero());
  pipes->interrupt();
  const auto cancelled = dispatcher->wind_up();
  dispatcher->await_answers(cancelling_grace);
  pipes->close();
  return may_listen ? cancelled : 0;
}

}  // namespace hutch::mcp
