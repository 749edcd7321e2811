#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>

#include <csignal>
#include <thread>

#include <hutch/platform/posix/run_in_child.hpp>
#include <hutch/platform/posix/signal_block.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/host_ids.hpp>

namespace hutch::storage {
namespace {

/// Unlike a condition variable, it can be destroyed after a waiter has been killed.
class Semaphore {
 public:
  Semaphore() { ::sem_init(&semaphore_, 0, 0); }
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  ~Semaphore() { ::sem_destroy(&semaphore_); }

  void post() { ::sem_post(&semaphore_); }

  void wait() {
    retry_interrupted([&] { return ::sem_wait(&semaphore_); });
  }

 private:
  sem_t semaphore_{};
};

/// Carries the child's callbacks to the calling thread, one at a time.
class Errands {
 public:
  /// In the child. Returns once the errand has been run.
  void send(const std::function<void()>& errand) {
    next_ = &errand;
    sent_.post();
    done_.wait();
  }

  /// Once the child has ended.
  void close() { sent_.post(); }

  /// On the calling thread. Returns after `close`.
  void serve() {
    for (sent_.wait(); next_ != nullptr; sent_.wait()) {
      (*std::exchange(next_, nullptr))();
      done_.post();
    }
  }

 private:
  const std::function<void()>* next_ = nullptr;
  Semaphore sent_;
  Semaphore done_;
};

/// Is set on the thread that lends a child its thread-local variables, and so in that child.
thread_local Errands* errands_of_child = nullptr;

/// Returns zero or an errno.
int run_in_namespace(const Fd& user_namespace, const std::function<void()>& work) {
  const pid_t program = ::getpid();
  const int result = run_in_child([&] {
    // Entering a namespace may clear the signal, and the program may have died before it was set.
    if (::setns(user_namespace.get(), CLONE_NEWUSER) < 0 ||
        ::prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || ::getppid() != program) {
      return -1;
    }
    work();
    return 0;
  });
  return result < 0 ? errno : 0;
}

}  // namespace

Result<bool> lacks_every_owners_rights() {
  if (errands_of_child != nullptr || ::geteuid() == 0) {
    return false;
  }
  HUTCH_LET(ids, host_ids());
  return ids->subordinate.has_value();
}

Result<void> every_owner::enter(const std::function<void()>& work) {
  HUTCH_LET(lacks_rights, lacks_every_owners_rights());
  if (!lacks_rights) {
    work();
    return {};
  }
  HUTCH_LET(ids, host_ids());
  Errands errands;
  int error = 0;
  // The thread that starts the child is suspended until that ends, so it cannot be this one.
  const auto carry = [&] {
    errands_of_child = &errands;
    error = run_in_namespace(ids->user_namespace, work);
    errands.close();
  };
  HUTCH_LET(carrier, guarded("Starting a thread", [&]() -> Result<std::thread> {
              const SignalBlock blocked;
              return std::thread{carry};
            }));
  errands.serve();
  carrier.join();
  if (error != 0) {
    return system_failure(error, "Cannot act for the users of a sandbox");
  }
  return {};
}

Result<void> every_owner::step_out(const std::function<void()>& work) {
  if (errands_of_child != nullptr) {
    errands_of_child->send(work);
  } else {
    work();
  }
  return {};
}

}  // namespace hutch::storage
