#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/fence.hpp>
#include <hutch/providers/parts/guest/guest.hpp>
#include <hutch/providers/parts/guest/image.hpp>
#include <hutch/providers/parts/guest/sockets.hpp>
#include <hutch/providers/parts/network/loopback.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::guest {
namespace {

// Waits end at once when their event comes. This is only how often they look at the stop token.
constexpr Duration stop_check_interval{50};

// How long a guest that is dropped, or whose start is given up, has to end by itself.
constexpr Duration last_chance = std::chrono::seconds{5};

// The guest is executed through its descriptor, which follows the socket.
constexpr const char* image_path = "/proc/self/fd/4";
static_assert(control_descriptor == 3);

Result<void> configure(int control, const GuestOptions& options, const Fence& fence) {
  const auto packet = encode(Configure{.max_processes = options.max_processes});
  int error = send_packet(control, packet, options.cgroups);
  if (const int page = fence.descriptor(); error == 0 && page >= 0) {
    error = send_packet(control, encode(HeedFence{}), std::array{page});
  }
  if (error != 0) {
    return system_failure(error, "Cannot configure the guest");
  }
  return {};
}

void learn_senders(int socket, bool wanted) {
  const int value = wanted ? 1 : 0;
  ::setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &value, sizeof value);
}

// `socket` and `complaints` are the child's ends, which are closed here so that its exit shows.
Result<ChildProcess> spawn(Services& services, const std::optional<Wrapper>& wrapper, Fd socket,
                           Fd complaints) {
  HUTCH_LET(image, services.shared<Image>().descriptor());
  const int errors = complaints.get();
  SpawnOptions options{.descriptors = {errors, errors, errors, socket.get(), image}};
  if (wrapper) {
    options.program = wrapper->arguments.front();
    options.arguments = wrapper->arguments;
    options.arguments.insert(options.arguments.end(), {image_path, "confined"});
    options.prepare = wrapper->prepare;
  } else {
    options.program = image_path;
    options.arguments = {"hutch-guest", "unconfined"};
  }
  auto child = ChildProcess::spawn(options);
  if (child) {
    return std::move(*child);
  }
  auto failure = system_failure(child.error().error, "Cannot start the sandbox's guest");
  if (wrapper && failure.value().code != Errc::resource_exhausted) {
    return wrapper->explain_failure(child.error());
  }
  return failure;
}

Failure explain_exit(const std::optional<Wrapper>& wrapper, const Fd& complaints) {
  std::array<char, 2048> buffer{};
  const auto size = ::read(complaints.get(), buffer.data(), buffer.size());
  std::string_view complaint{buffer.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
  complaint = complaint.substr(0, complaint.find_last_not_of('\n') + 1);
  if (complaint.empty()) {
    complaint = "it ended without a word";
  }
  return wrapper ? wrapper->explain_complaint(complaint)
                 : fail(Errc::internal, "The sandbox's guest did not start: {}", complaint);
}

// Returns the guest's pid.
Result<pid_t> await_ready(int control, const std::optional<Wrapper>& wrapper, const Fd& complaints,
                          const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    pollfd readable{.fd = control, .events = POLLIN, .revents = 0};
    ::poll(&readable, 1, static_cast<int>(stop_check_interval.count()));
    std::array<char, max_bare_packet> buffer{};
    const auto received = receive_packet(control, buffer);
    if (received.state == Received::State::ended) {
      return explain_exit(wrapper, complaints);
    }
    if (std::holds_alternative<Ready>(received.message)) {
      return received.sender;
    }
  }
  return fail(Errc::cancelled, "The sandbox's start was called off");
}

}  // namespace

Result<std::unique_ptr<Guest>> Guest::start(const Step& step, GuestOptions options) {
  HUTCH_LET(sockets, make_packet_sockets());
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    return system_failure(errno, "Cannot start the sandbox's guest");
  }
  const Fd complaints{ends[0]};
  Fd complaints_sink{ends[1]};

  // The first requests wait in the socket, so the guest need not wait for them.
  const int control = sockets.first.get();
  HUTCH_TRY(configure(control, options, step.services.shared<Fence>()));
  auto link =
      std::make_shared<GuestLink>(step.services.reactor(), step.services.shared<BufferPool>(),
                                  std::move(sockets.first), std::move(options.commands));
  HUTCH_TRY(link->prepare());

  learn_senders(control, true);
  HUTCH_LET(child, spawn(step.services, options.wrapper, std::move(sockets.second),
                         std::move(complaints_sink)));
  const auto pid = await_ready(control, options.wrapper, complaints, step.stop);
  learn_senders(control, false);
  const auto listening = pid.and_then([&](pid_t) { return link->listen(step.report_lost); });
  if (!listening) {
    // Killed in the middle of its set-up, bubblewrap would leave its own child waiting for good.
    link->close();
    child.wait_for(last_chance);
    return Failure{listening.error()};
  }
  return std::make_unique<Guest>(step.services, std::move(child), std::move(link), *pid);
}

Guest::Guest(Services& services, ChildProcess child, std::shared_ptr<GuestLink> link, pid_t pid)
    : child_(std::move(child)),
      link_(std::move(link)),
      pid_(pid),
      files_(
          file_client(services, {.open = std::bind_front(&GuestLink::open_file_service, link_)})),
      ports_(dialed_ports(services, dialer())) {}

Guest::~Guest() {
  wait_for(last_chance);
}

Connection Guest::connection() const {
  return {.working_directory = link_->working_directory(),
          .commands = link_,
          .files = files_,
          .ports = ports_,
          .cpu_time = std::bind_front(&GuestLink::cpu_time, link_)};
}

Dialer Guest::dialer() const {
  return loopback_dialer(std::bind_front(&GuestLink::open_tcp_socket, link_));
}

Result<void> Guest::stop(const std::stop_token& stop) {
  while (!wait_for(stop_check_interval)) {
    if (stop.stop_requested()) {
      return fail(Errc::timeout,
                  "The sandbox's processes have not ended; one may be stuck in the kernel");
    }
  }
  return {};
}

bool Guest::wait_for(Duration limit) {
  files_->close();
  ports_->close();
  link_->close();
  // An unconfined command can stop its guest.
  child_.signal(SIGCONT);
  // Bubblewrap exits after its PID 1, and that after every other process of the namespace.
  return child_.wait_for(limit) && link_->wait_until_ended(limit);
}

}  // namespace hutch::guest
