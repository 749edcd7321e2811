#include <algorithm>
#include <csignal>
#include <thread>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/monty/pool.hpp>
#include <hutch/providers/monty/value.hpp>

namespace hutch::monty {
namespace {

// A larger final value could hold up the reactor while it is turned into text.
constexpr std::size_t max_inline_value_bytes = std::size_t{4} << 10;

constexpr Exit killed_exit{.ending = Ending::killed, .exit_code = 128 + SIGKILL};
constexpr Exit out_of_memory_exit{.ending = Ending::out_of_memory, .exit_code = 128 + SIGKILL};
constexpr Exit failed_exit{.exit_code = 1};

std::string cause_of(const Death& death, const std::optional<Error>& fault) {
  if (fault) {
    return fault->message;
  }
  const auto cause = death.signal      ? fmt::format("it died of signal {}", *death.signal)
                     : death.exit_code ? fmt::format("it exited with code {}", *death.exit_code)
                                       : "it ended";
  const auto words = death.stderr_text.substr(0, death.stderr_text.find_last_not_of('\n') + 1);
  return words.empty() ? cause : cause + ": " + words;
}

// Tells the reader of a run that had begun why its worker died, and gives the run's ending.
Exit explain_death(const Run& run, const Death& death, const std::optional<Error>& fault) {
  if (reports_out_of_memory(death.stderr_text)) {
    run.print(OutputStream::err, "MemoryError: memory limit exceeded\n");
    return out_of_memory_exit;
  }
  run.print(OutputStream::err, fmt::format("Monty's worker failed: {}\n", cause_of(death, fault)));
  if (death.signal && !fault) {
    return {.ending = Ending::signaled, .exit_code = 128 + *death.signal};
  }
  return failed_exit;
}

}  // namespace

std::size_t max_workers() {
  static const std::size_t bound = 4 * std::max(2U, std::thread::hardware_concurrency());
  return bound;
}

Pool::Pool(Services& services, std::filesystem::path program)
    : services_(services), program_(std::move(program)) {}

bool Pool::is_warm() const {
  const std::scoped_lock lock{mutex_};
  return proven_ && !workers_.empty();
}

Result<void> Pool::submit(const std::shared_ptr<Run>& run) {
  const std::scoped_lock lock{mutex_};
  if (closed_ || run->share->closed) {
    return fail(Errc::not_ready, "The sandbox has stopped");
  }
  if (run->share->unfinished >= max_runs_per_sandbox) {
    return fail(Errc::resource_exhausted,
                "The sandbox has {} commands queued or running already. Wait for some to finish",
                max_runs_per_sandbox);
  }
  ++run->share->unfinished;
  queue_.push_back(run);
  dispatch();
  return {};
}

template <class Predicate>
void Pool::kill_if(Predicate chosen) {
  std::erase_if(queue_, [&](const std::shared_ptr<Run>& run) {
    if (chosen(*run)) {
      finish_later(run, killed_exit);
    }
    return chosen(*run);
  });
  for (const auto& worker : workers_) {
    if (const auto run = worker->run(); run && chosen(*run)) {
      run->killed = true;
      worker->kill(*run);
    }
  }
}

void Pool::kill(Run& run) {
  const std::scoped_lock lock{mutex_};
  kill_if([&](const Run& other) { return &other == &run; });
}

void Pool::close(Share& share) {
  std::unique_lock lock{mutex_};
  share.closed = true;
  kill_if([&](const Run& run) { return run.share.get() == &share; });
  finished_.wait(lock, [&] { return share.unfinished == 0; });
}

void Pool::shut_down() {
  {
    const std::scoped_lock lock{mutex_};
    closed_ = true;
    kill_if([](const Run&) { return true; });
    // The reactor runs what is posted before it stops, but might not get round to the watches.
    services_.reactor().post([self = shared_from_this(), workers = workers_] {
      for (const auto& worker : workers) {
        worker->reap();
      }
    });
  }
  spawner_.drain();
}

void Pool::dispatch() {
  const auto has_room = [](const auto& run) { return run->share->busy < max_workers() / 2; };
  for (auto next = queue_.begin();
       (next = std::find_if(next, queue_.end(), has_room)) != queue_.end();) {
    if (idle_.empty()) {
      return start_worker();
    }
    ++(*next)->share->busy;
    idle_.back()->begin(std::move(*next));
    idle_.pop_back();
    next = queue_.erase(next);
  }
}

// Workers start one at a time. By the time one is up, short runs have often freed another, and no
// more are needed.
void Pool::start_worker() {
  if (!closed_ && !starting_ && workers_.size() < max_workers()) {
    starting_ = true;
    spawner_.post([this] { add_worker(); });
  }
}

void Pool::add_worker() {
  auto worker = WorkerProcess::spawn(program_).map([&](WorkerProcess process) {
    return std::make_shared<Worker>(std::move(process), weak_from_this());
  });
  const std::scoped_lock lock{mutex_};
  starting_ = false;
  if (closed_) {
    return;
  }
  const auto watched =
      worker.and_then([&](auto& made) { return made->watch(services_.reactor()); });
  if (watched) {
    workers_.push_back(*worker);
    idle_.push_back(worker->get());
    dispatch();
  } else if (workers_.empty()) {
    for (auto& run : std::exchange(queue_, {})) {
      finish_later(std::move(run), Failure{watched.error()});
    }
  }
}

void Pool::ended(Worker& worker, const std::shared_ptr<Run>& run,
                 std::variant<Completed, Failed> end) {
  {
    // The worker is freed first, so that the caller's next command finds it.
    const std::scoped_lock lock{mutex_};
    proven_ = true;
    --run->share->busy;
    if (!worker.unusable()) {
      idle_.push_back(&worker);
    }
    dispatch();
  }
  if (auto* failed = std::get_if<Failed>(&end)) {
    run->print(OutputStream::err, std::move(failed->report));
    return finish(*run, failed->out_of_memory ? out_of_memory_exit : failed_exit);
  }
  const auto value = std::get<Completed>(end).value;
  if (value.size() <= max_inline_value_bytes) {
    return complete(*run, value);
  }
  services_.pool().post(
      [self = shared_from_this(), run, copy = std::string{value}] { self->complete(*run, copy); });
}

void Pool::died(Worker& worker, const Death& death, const std::optional<Error>& fault) {
  std::unique_lock lock{mutex_};
  std::erase(idle_, &worker);
  std::erase_if(workers_, [&](const auto& other) { return other.get() == &worker; });
  const auto run = worker.run();
  if (run) {
    --run->share->busy;
  }
  const bool requeued = run && requeue(run, worker);
  // A worker that never answered is replaced only on demand, or a broken program would respawn
  // forever.
  if (workers_.empty() && (worker.proven() || (run && run->killed))) {
    start_worker();
  }
  dispatch();
  lock.unlock();

  if (!run || requeued) {
    return;
  }
  if (run->killed) {
    finish(*run, killed_exit);
  } else if (run->begun) {
    finish(*run, explain_death(*run, death, fault));
  } else {
    finish(*run, fail(Errc::start_failed, "Monty's worker {} does not work: {}", program_.string(),
                      cause_of(death, fault)));
  }
}

// A worker that died while idle may have been given a run before its death was noticed.
bool Pool::requeue(const std::shared_ptr<Run>& run, const Worker& dead) {
  if (run->begun || run->killed || (!dead.proven() && std::exchange(run->retried, true))) {
    return false;
  }
  queue_.push_front(run);
  return true;
}

void Pool::complete(Run& run, std::string_view value) {
  auto text = printed_value(value);
  if (!text) {
    run.print(OutputStream::err, text.error().message + '\n');
    return finish(run, failed_exit);
  }
  run.print(OutputStream::out, std::move(*text));
  finish(run, Exit{});
}

void Pool::finish_later(std::shared_ptr<Run> run, Result<Exit> exit) {
  services_.reactor().post([self = shared_from_this(), run = std::move(run),
                            exit = std::move(exit)] { self->finish(*run, exit); });
}

void Pool::finish(Run& run, Result<Exit> exit) {
  std::exchange(run.events, nullptr)->finished(std::move(exit));
  const std::scoped_lock lock{mutex_};
  if (--run.share->unfinished == 0) {
    finished_.notify_all();
  }
}

Pools::~Pools() {
  for (const auto& entry : pools_) {
    entry.second->shut_down();
  }
}

std::shared_ptr<Pool> Pools::of(const std::filesystem::path& program, bool type_check) {
  const std::scoped_lock lock{mutex_};
  auto& pool = pools_[{program, type_check}];
  if (!pool) {
    pool = std::make_shared<Pool>(services_, program);
  }
  return pool;
}

}  // namespace hutch::monty
