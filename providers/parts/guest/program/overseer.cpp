#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/parts/fence_page.hpp>
#include <hutch/providers/parts/file_service/server/server.hpp>
#include <hutch/providers/parts/guest/packets.hpp>
#include <hutch/providers/parts/guest/program/freezer.hpp>
#include <hutch/providers/parts/guest/program/overseer.hpp>
#include <hutch/providers/parts/guest/program/process_table.hpp>
#include <hutch/providers/parts/guest/program/subreaper.hpp>

namespace hutch::guest {
namespace {

/// Watches the node's fence: the deadline past which commands must not run. Until `open` is called,
/// that never passes and costs nothing.
class FenceWatch {
 public:
  /// Maps the page, for as long as the process lives. Says whether it could.
  bool open(const Fd& file);

  const FencePage* page() const { return page_; }

  /// Becomes readable when it is time to `look` again.
  int descriptor() const { return timer_.get(); }

  /// Whether the deadline has passed. The next look is due at the deadline, or else shortly.
  bool look();

 private:
  const FencePage* page_ = nullptr;
  Fd timer_;
  BootTime due_{};
};

// The node tells no guest that it has moved the deadline on.
constexpr BootTime thaw_delay = std::chrono::milliseconds{50};

bool FenceWatch::open(const Fd& file) {
  const void* memory = ::mmap(nullptr, sizeof(FencePage), PROT_READ, MAP_SHARED, file.get(), 0);
  timer_.reset(::timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK));
  page_ = memory != MAP_FAILED ? static_cast<const FencePage*>(memory) : nullptr;
  return page_ != nullptr && timer_;
}

bool FenceWatch::look() {
  if (page_ == nullptr) {
    return false;
  }
  const BootTime now = boot_time();
  const BootTime deadline = page_->deadline;
  const bool passed = deadline <= now;
  // Setting the timer also makes it unreadable again.
  if (const auto due = passed ? now + thaw_delay : deadline; std::exchange(due_, due) != due) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(due);
    const itimerspec setting{
        .it_interval = {},
        .it_value = {.tv_sec = seconds.count(), .tv_nsec = (due - seconds).count()}};
    ::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }
  return passed;
}

/// Pauses processes with SIGSTOP. Parents stop before their children and go on after them, so
/// that a shell with job control never sees a job stop.
class Pauser {
 public:
  /// Stops the next generation. Call it with fresh lists until it says that nothing runs.
  bool advance(const std::vector<Process>& processes);

  /// Continues what `advance` stopped. What was stopped before stays so.
  void resume(const std::vector<Process>& processes);

 private:
  bool is_halted(const Process& process) const;

  std::vector<pid_t> order_;
  std::set<pid_t> signalled_;
  bool was_quiet_ = false;
};

bool Pauser::is_halted(const Process& process) const {
  // A process that waits in the kernel, as in vfork, stops before it runs any more code of its own.
  return all_threads_in(process, signalled_.contains(process.pid) ? "TtZXD" : "TtZX");
}

bool Pauser::advance(const std::vector<Process>& processes) {
  std::set<pid_t> running;
  for (const auto& process : processes) {
    if (!is_halted(process)) {
      running.insert(process.pid);
    }
  }
  for (const auto& process : processes) {
    if (running.contains(process.pid) && !running.contains(process.parent)) {
      ::kill(process.pid, SIGSTOP);
      if (signalled_.insert(process.pid).second) {
        order_.push_back(process.pid);
      }
    }
  }
  // Two lists in a row must show nothing running, since one can miss a child that was forked while
  // it was read.
  return std::exchange(was_quiet_, running.empty()) && running.empty();
}

void Pauser::resume(const std::vector<Process>& processes) {
  for (auto pid = order_.rbegin(); pid != order_.rend(); ++pid) {
    if (find_process(processes, *pid) != nullptr) {
      ::kill(*pid, SIGCONT);
    }
  }
  *this = {};
}

// Killing and pausing take rounds, which come less often the longer the work drags on.
constexpr int max_round_delay_ms = 50;

std::array<char, max_packet> request_buffer;

void make_directories(std::string_view path) {
  for (std::size_t end = 0; end < path.size();) {
    end = std::min(path.find('/', end + 1), path.size());
    ::mkdir(std::string{path.substr(0, end)}.c_str(), 0777);
  }
}

class Overseer {
 public:
  Overseer(Fd control, Fd signals, OomRank oom_rank)
      : control_(std::move(control)),
        signals_(std::move(signals)),
        oom_rank_(std::move(oom_rank)) {}

  void run() {
    while (true) {
      std::array<pollfd, 3> watched{{{signals_.get(), POLLIN, 0},
                                     {control_.get(), POLLIN, 0},
                                     {fence_.descriptor(), POLLIN, 0}}};
      ::poll(watched.data(), watched.size(), round_delay());
      if (watched[0].revents != 0) {
        reap();
      }
      if (watched[1].revents != 0 && !take_request()) {
        end_services();
        return;
      }
      heed_fence();
      if (has_work()) {
        work();
      }
      rounds_ = round_delay() < 0 ? 0 : std::min(rounds_ + 1, 8 * max_round_delay_ms);
    }
  }

 private:
  bool has_work() const { return !killing_.empty() || !dead_.empty() || pause_call_; }

  int round_delay() const {
    const bool freezing = freezer_.engaged() && !freezer_.settled();
    return has_work() || freezing ? 1 + rounds_ / 8 : -1;
  }

  void heed_fence() {
    // A pause takes a frozen process for a stopped one, so the freeze lasts until the resume.
    if (fence_.look() || (freezer_.engaged() && paused_)) {
      freezer_.advance(fence_.page()->deadline);
    } else if (freezer_.engaged()) {
      freezer_.thaw();
    }
    heeded_at_ = boot_time();
  }

  bool is_helper(pid_t pid) const { return subreapers_.contains(pid) || services_.contains(pid); }

  void work() {
    auto processes = list_descendants();
    const bool found_orphans = sweep(processes);
    if (!found_orphans) {
      for (const auto id : std::exchange(dead_, {})) {
        report(Gone{.subreaper = id});
      }
    }
    if (pause_call_) {
      std::erase_if(processes, [&](const Process& process) {
        return services_.contains(process.branch) || killing_.contains(process.branch);
      });
      if (pauser_.advance(processes)) {
        reply(*std::exchange(pause_call_, std::nullopt));
      }
    }
  }

  // Kills the descendants of the subreapers in `killing_`, and whatever dead ones left behind.
  bool sweep(const std::vector<Process>& processes) const {
    bool found_orphans = false;
    // Newest first, as that is where a process that keeps forking and exiting is.
    for (auto process = processes.rbegin(); process != processes.rend(); ++process) {
      const pid_t branch = process->branch;
      if (!subreapers_.contains(branch) && !services_.contains(branch)) {
        found_orphans = kill_process(*process) || found_orphans;
      } else if (killing_.contains(branch) && process->pid != branch) {
        kill_process(*process);
      }
    }
    return found_orphans;
  }

  void reap() {
    std::array<signalfd_siginfo, 2> pending{};
    [[maybe_unused]] const auto size = ::read(signals_.get(), pending.data(), sizeof pending);
    int status = 0;
    pid_t pid = 0;
    while ((pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
      if (is_helper(pid) || !freezer_.on_status(pid, status)) {
        WIFSTOPPED(status) ? revive(pid) : bury(pid, status);
      }
      // Commands can keep this loop going, by stopping their parents or by leaving orphans.
      if (boot_time() - heeded_at_ > std::chrono::milliseconds{max_round_delay_ms}) {
        heed_fence();
      }
    }
  }

  // A command may stop its parent, but not for long.
  void revive(pid_t pid) const {
    if (!paused_ || killing_.contains(pid) || services_.contains(pid)) {
      ::kill(pid, SIGCONT);
    }
  }

  void bury(pid_t pid, int status) {
    services_.erase(pid);
    killing_.erase(pid);
    const auto subreaper = subreapers_.extract(pid);
    if (subreaper && status == 0) {
      report(Gone{.subreaper = subreaper.mapped()});
    } else if (subreaper) {
      dead_.push_back(subreaper.mapped());
    }
  }

  bool take_request() {
    auto request = receive_packet(control_.get(), request_buffer);
    if (request.state == Received::State::message) {
      std::visit([&](const auto& message) { handle(message, request); }, request.message);
    }
    return request.state != Received::State::ended;
  }

  void handle(const Configure& configure, Received& request) {
    limits_ = {.max_processes = configure.max_processes, .cgroups = std::move(request.attached)};
    make_directories(request.text);
  }

  void handle(const HeedFence& /*heed*/, Received& request) {
    // Commands must never run in a guest that cannot see its node's deadline.
    if (request.attached.empty() || !fence_.open(request.attached.front())) {
      ::_exit(1);
    }
    limits_.fence = fence_.page();
  }

  void handle(const AddSubreaper& add, Received& request) {
    oom_rank_.as_command();
    const pid_t pid = fork_to_serve(request, [this, guest = ::getpid()](Fd socket) {
      run_subreaper(std::move(socket), signals_.get(), guest, limits_);
    });
    if (pid < 0) {
      report(Gone{.subreaper = add.subreaper, .error = errno});
    } else {
      subreapers_.emplace(pid, add.subreaper);
    }
    oom_rank_.as_guest();
  }

  void handle(const Kill& kill, Received& /*request*/) {
    for (const auto& [pid, id] : subreapers_) {
      if (id == kill.subreaper) {
        killing_.insert(pid);
        ::kill(pid, SIGCONT);
        rounds_ = 0;
      }
    }
  }

  void handle(const KillAll& /*all*/, Received& /*request*/) const {
    for (const auto& [pid, id] : subreapers_) {
      ::kill(pid, SIGKILL);
    }
  }

  void handle(const Pause& pause, Received& /*request*/) {
    paused_ = true;
    pause_call_ = pause.call;
  }

  void handle(const Resume& resume, Received& /*request*/) {
    paused_ = false;
    pause_call_.reset();
    pauser_.resume(list_descendants());
    for (const auto& [pid, id] : subreapers_) {
      ::kill(pid, SIGCONT);
    }
    reply(resume.call);
  }

  void handle(const MeasureCpu& measure, Received& /*request*/) {
    std::uint64_t total = 0;
    for (const auto& process : list_descendants()) {
      total += is_helper(process.pid) ? 0 : cpu_nanoseconds(process.pid);
    }
    report(Reply{.call = measure.call, .value = total});
  }

  void handle(const OpenSocket& open, Received& /*request*/) {
    const Fd socket{
        ::socket(static_cast<int>(open.family), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    const int error = socket ? report(Reply{.call = open.call}, std::array{socket.get()}) : errno;
    if (error != 0) {
      reply(open.call, error);
    }
  }

  void handle(const ServeFiles& serve, Received& request) {
    const pid_t pid = fork_to_serve(request, [this](Fd socket) {
      signals_.reset();
      limits_ = {};
      ::prctl(PR_SET_NAME, "hutch-files");
      sigset_t terminate;
      sigemptyset(&terminate);
      sigaddset(&terminate, SIGTERM);
      ::sigprocmask(SIG_UNBLOCK, &terminate, nullptr);
      file_server::serve(socket.get(), fence_.page());
    });
    reply(serve.call, pid < 0 ? errno : 0);
    if (pid > 0) {
      services_.insert(pid);
    }
  }

  static void handle(const auto& /*unexpected*/, Received& /*request*/) {}

  // Has a new child serve the socket that came with the request. Returns as fork does.
  template <class Serve>
  pid_t fork_to_serve(Received& request, const Serve& serve) {
    if (request.attached.empty()) {
      errno = EMFILE;
      return -1;
    }
    const pid_t pid = ::fork();
    if (pid == 0) {
      control_.reset();
      oom_rank_.close();
      serve(std::move(request.attached.front()));
      ::_exit(0);
    }
    return pid;
  }

  // A service that is killed in the middle of replacing a file would leave a temporary name.
  void end_services() {
    for (const pid_t pid : services_) {
      ::kill(pid, SIGTERM);
    }
    for (int round = 0; round < 10 && !services_.empty(); ++round) {
      pollfd ended{signals_.get(), POLLIN, 0};
      ::poll(&ended, 1, 10);
      reap();
    }
  }

  void reply(std::uint64_t call, int error = 0) { report(Reply{.call = call, .error = error}); }

  int report(const Message& message, std::span<const int> attached = {}) {
    // A node that is stopped reads nothing, and the deadline must not pass in a blocked send.
    pollfd room{control_.get(), POLLOUT, 0};
    while (fence_.page() != nullptr && ::poll(&room, 1, max_round_delay_ms) == 0) {
      heed_fence();
    }
    return send_packet(control_.get(), encode(message), attached);
  }

  Fd control_;
  Fd signals_;
  OomRank oom_rank_;
  CommandLimits limits_;
  /// The runtime's number for each living subreaper.
  std::map<pid_t, std::uint64_t> subreapers_;
  /// Subreapers whose descendants must die.
  std::set<pid_t> killing_;
  /// Subreapers that were killed, and are reported once their orphans are gone.
  std::vector<std::uint64_t> dead_;
  std::set<pid_t> services_;
  int rounds_ = 0;
  bool paused_ = false;
  std::optional<std::uint64_t> pause_call_;
  Pauser pauser_;
  FenceWatch fence_;
  BootTime heeded_at_{};
  Freezer freezer_{[this](pid_t pid) { return is_helper(pid); }};
};

}  // namespace

void oversee(Fd control, Fd signals, OomRank oom_rank) {
  Overseer{std::move(control), std::move(signals), std::move(oom_rank)}.run();
}

}  // namespace hutch::guest
