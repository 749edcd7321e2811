#include <sys/socket.h>

#include <array>

#include <harness/bench.hpp>
#include <harness/peer.hpp>
#include <hutch/embed/runtime.hpp>
#include <hutch/providers/monty/monty.hpp>
#include <hutch/providers/monty/protocol.hpp>
#include <hutch/providers/monty/worker.hpp>

namespace hutch::bench {
namespace {

constexpr const char* source = "print(1+1)";

Result<void> check_output(std::string_view output) {
  if (output != "2\n") {
    return fail(Errc::internal, "Monty printed '{}'", output);
  }
  return {};
}

// The mean time of `count` runs, one straight after another.
Sampler in_a_row(int count, Sampler once) {
  return [count, once = std::move(once)]() -> Result<Seconds> {
    Seconds total{};
    for (int run = 0; run < count; ++run) {
      HUTCH_LET(time, once());
      total += time;
    }
    return total / count;
  };
}

Result<void> compare_exec(Report& report, const Comparison& comparison, const Sampler& baseline,
                          int runs = 1) {
  const Runtime runtime{{.sandbox = [](const SessionContext&) { return monty_sandbox(); }}};
  HUTCH_LET(box, runtime.sandbox("bench"));
  const auto exec = [&]() -> Result<void> {
    const auto result = box.exec({.shell = source});
    HUTCH_TRY(succeeded(result));
    return check_output(result->out);
  };
  return report.compare(comparison, in_a_row(runs, timed(exec)), in_a_row(runs, baseline));
}

// The least that anyone could do: the frames in one write, then blocking reads on the same thread.
Result<void> exchange_frames(int socket, const std::string& request) {
  if (::send(socket, request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request)) {
    return system_failure(errno, "Cannot write to the worker");
  }
  std::array<char, 1024> buffer{};
  std::string_view unread{buffer.data(), 0};
  std::string output;
  for (std::size_t filled = 0;;) {
    HUTCH_LET(event, monty::take_event(unread));
    if (!event) {
      const auto size = ::recv(socket, buffer.data() + filled, buffer.size() - filled, 0);
      if (size <= 0) {
        return fail(Errc::internal, "The worker has gone");
      }
      filled += size;
      unread = {unread.data(), unread.size() + size};
    } else if (const auto* printed = std::get_if<monty::Printed>(&*event)) {
      output += printed->text;
    } else if (!std::holds_alternative<monty::Ready>(*event)) {
      return check_output(output);
    }
  }
}

Result<void> against_python(Report& report) {
  const Peer peer;
  const auto python = peer.sampler({"/usr/bin/python3", "-c", source});
  HUTCH_TRY(compare_exec(report,
                         {.measure = "Monty, print(1+1), 20 in a row",
                          .baseline = "Debian's python3 -c",
                          .rate_at_least = 50,
                          .rounds = 20},
                         python, 20));
  // After each Python, every thread on the way has gone to sleep and lost its caches.
  return compare_exec(report,
                      {.measure = "Monty, print(1+1), one at a time",
                       .baseline = "Debian's python3 -c",
                       .rounds = 300},
                      python);
}

Result<void> against_raw_frames(Report& report) {
  HUTCH_LET(program, find_monty_worker());
  HUTCH_LET(worker, monty::WorkerProcess::spawn(program));
  const auto request = monty::encode_run(source, MontyOptions{}.memory, false);
  return compare_exec(report,
                      {.measure = "Monty, print(1+1)",
                       .baseline = "raw frames to a warm worker",
                       .time_at_most = 3,
                       .rounds = 10'000},
                      timed([&] { return exchange_frames(worker.socket(), request); }));
}

const Benchmark python{"monty-python", against_python};
const Benchmark frames{"monty-frames", against_raw_frames};

}  // namespace
}  // namespace hutch::bench
