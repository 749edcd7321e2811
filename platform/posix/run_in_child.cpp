#include <sched.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstddef>
#include <memory>

#include <hutch/platform/posix/dumpable_keeper.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/run_in_child.hpp>
#include <hutch/platform/posix/signal_block.hpp>

// The C library's other name for clone. ThreadSanitizer takes any call of `clone` for a fork.
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

namespace hutch {
namespace {

constexpr std::size_t job_stack_size = std::size_t{1} << 20;

struct Job {
  const std::function<int()>& work;
  /// As they stay if the child is killed.
  int result = -1;
  int error = EINTR;
};

int run_job(void* argument) {
  auto& job = *static_cast<Job*>(argument);
  job.result = job.work();
  job.error = errno;
  return 0;
}

}  // namespace

int run_in_child(const std::function<int()>& work, const std::function<int(pid_t)>& inspect) {
  const SignalBlock blocked;
  const auto stack = std::make_unique_for_overwrite<std::byte[]>(job_stack_size);
  const DumpableKeeper keeper;
  Job job{.work = work};
  const pid_t child =
      __clone(run_job, stack.get() + job_stack_size, CLONE_VM | CLONE_VFORK | CLONE_FILES, &job);
  if (child < 0) {
    return -1;
  }
  if (job.result >= 0 && inspect && inspect(child) < 0) {
    job.result = -1;
    job.error = errno;
  }
  retry_interrupted([&] { return ::waitpid(child, nullptr, __WALL); });
  errno = job.error;
  return job.result;
}

}  // namespace hutch
