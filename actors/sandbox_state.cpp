#include <hutch/actors/sandbox_state.hpp>

namespace hutch {
namespace {

Intent intent_of(ExpiryAction action) {
  switch (action) {
    case ExpiryAction::pause:
      return Intent::pause;
    case ExpiryAction::stop:
      return Intent::stop;
    default:
      return Intent::destroy;
  }
}

}  // namespace

SandboxState::SandboxState(Self self, SandboxArguments arguments)
    : self_(self),
      context_(std::move(arguments.context)),
      owner_(std::move(arguments.owner)),
      definition_(std::move(arguments.definition)),
      inbox_(self.chore_sender(), context_->services->reactor()),
      session_(inbox_, context_->journal.get(), std::move(arguments.record),
               std::move(arguments.provider), definition_.expiry,
               [this](Session::Record record) { on_recorded(std::move(record)); }),
      lifecycle_(inbox_, *context_, session_, *this, std::move(definition_.provider)),
      expiry_(
          inbox_, session_, [this](Done<Deadline> done) { last_active(std::move(done)); },
          [this](ExpiryAction action) { expire(action); }),
      jobs_(inbox_, *context_),
      inquiries_(inbox_, *context_) {
  self.after_end([owner = owner_, id = self.id()] { owner->on_ended(id); });
}

SandboxState::~SandboxState() {
  tell(processes_, process_control::Quit{});
}

// Lifecycle

void SandboxState::handle(request::Start request, const Reply<StartResult>& reply) {
  expiry_.touch();
  const auto answer = [this, reply](Result<StartOutcome> started) {
    const bool replaced = session_.record().replaced;
    if (started ? replaced : started.error().code == Errc::files_lost) {
      before_reporting_loss();
    }
    reply(started.map([&](StartOutcome outcome) {
      return StartResult{outcome, replaced, session_.mount_states(lifecycle_.connection())};
    }));
  };
  queue_.admit({.intent = Intent::start,
                .terms = request.terms,
                .done = answer,
                .needs_files = request.fail_if_replaced});
}

void SandboxState::handle(request::Pause request, const Reply<Ok>& reply) {
  if (!can().pause) {
    return reply(unsupported("pause"));
  }
  in_turn(Intent::pause, request.terms, reply, [reply] { reply({}); });
}

void SandboxState::handle(request::Stop request, const Reply<Ok>& reply) {
  in_turn(Intent::stop, request.terms, reply, [reply] { reply({}); });
}

void SandboxState::handle(request::Destroy request, const Reply<Ok>& reply) {
  const bool from_hook = lifecycle_.runner().is_running_hook(request.terms.hook);
  if (request.force && !from_hook && !queue_.closed() && !queue_.held() && check_alive()) {
    return lifecycle_.deregister([this, reply](const Result<void>& erased) {
      erased ? force_destroy(reply) : reply(erased);
    });
  }
  in_turn(Intent::destroy, request.terms, reply, [reply] { reply({}); });
}

void SandboxState::force_destroy(const Reply<Ok>& reply) {
  // Either may have come about while the register was asked.
  if (queue_.closed() || !check_alive()) {
    return in_turn(Intent::destroy, {}, reply, [reply] { reply({}); });
  }
  queue_.refuse_waiting({Errc::destroyed}, Intent::destroy);
  if (lifecycle_.busy()) {
    // Cutting a pause or a resume short ends the run. Its commands must end as killed, not as lost.
    on_ending();
  }
  lifecycle_.interrupt({Errc::cancelled, "A forced destroy cancelled it"});
  lifecycle_.if_still_stuck([this] { lifecycle_.mark_destroyed(); });
  queue_.enqueue_internal(
      {.intent = Intent::destroy, .done = [reply](const Result<StartOutcome>& done) {
         reply(done.map([](StartOutcome /*outcome*/) {}));
       }});
}

void SandboxState::handle(request::Cancel request, const Reply<Ok>& reply) {
  if (request.ticket != 0) {
    queue_.cancel(request.ticket);
    jobs_.cancel(request.ticket);
    tell(processes_, request);
  }
  reply({});
}

void SandboxState::handle(sandbox_control::Prepare request, const Reply<Ok>& /*reply*/) {
  session_.inherit_overlay(std::move(request.overlay));
  lifecycle_.prepare(std::move(request.tree), std::move(request.done));
}

void SandboxState::handle(sandbox_control::StartExpiryTimers /*request*/,
                          const Reply<Ok>& /*reply*/) {
  expiry_.touch();
  expiry_.watch_lifetime();
}

void SandboxState::handle(sandbox_control::Retire /*request*/, const Reply<Ok>& /*reply*/) {
  on_exit_request();
}

void SandboxState::on_exit_request() {
  if (std::exchange(retiring_, true)) {
    return;
  }
  const Error ending{Errc::cancelled, "The runtime is shutting down"};
  const auto status = lifecycle_.status();
  queue_.close(departed_ ? moved_away() : ending);
  expiry_.stop();
  if (status == Status::destroyed || (!lifecycle_.touched() && !lifecycle_.busy())) {
    return quit();
  }
  if (status != Status::stopping && status != Status::destroying) {
    lifecycle_.interrupt(ending);
    lifecycle_.if_still_stuck([this] { quit(); });
  }
  const auto teardown = context_->journal ? Intent::stop : Intent::destroy;
  queue_.enqueue_internal({.intent = departed_ ? Intent::adjust : teardown,
                           .done = [this](const Result<StartOutcome>& /*done*/) { quit(); }});
}

void SandboxState::quit() {
  lifecycle_.abandon();
  self_.quit();
}

void SandboxState::expire(ExpiryAction action) {
  context_->services->log(LogLevel::info, fmt::format("Expired: {}", to_string(action)),
                          session_.record().id);
  // No caller is left to try again. Only a destroy that has begun is past changing its mind.
  const auto retry = [this] {
    lifecycle_.condition().destroy_failed ? expire(ExpiryAction::destroy) : expiry_.review();
  };
  queue_.enqueue_internal({.intent = intent_of(action),
                           .done = [this, action, retry](const Result<StartOutcome>& done) {
                             if (!done && action == ExpiryAction::destroy) {
                               expiry_.back_off(retry);
                             }
                           }});
}

void SandboxState::last_active(Done<Deadline> done) {
  if (lifecycle_.busy() || !jobs_.empty()) {
    return done(Deadline::clock::now());
  }
  if (!processes_) {
    return done(Deadline{});
  }
  const auto on_answer = [this, done = std::move(done)](const Result<Deadline>& last_command) {
    note_cpu_use([this, done, last_command] {
      done(last_command.map([this](Deadline time) { return std::max(time, last_cpu_use_); }));
    });
  };
  tell(processes_, process_control::LastActive{inbox_.expect<Deadline>(on_answer)});
}

// Notices processes that have outlived their command, as with `nohup job &`, and are still working.
void SandboxState::note_cpu_use(std::function<void()> then) {
  const auto* connection = lifecycle_.connection();
  if (lifecycle_.status() != Status::running || connection == nullptr || !connection->cpu_time) {
    return then();
  }
  inquiries_.add<std::chrono::nanoseconds>(
      0, connection->cpu_time, [this, then = std::move(then)](const auto& cpu_time) {
        // A sandbox that cannot be measured may well be working.
        if (!cpu_time || std::exchange(cpu_time_, *cpu_time) != *cpu_time) {
          last_cpu_use_ = Deadline::clock::now();
        }
        then();
      });
}

// Checkpoints and the network

void SandboxState::handle(request::Snapshot request, const Reply<SnapshotResult>& reply) {
  if (!can().checkpoints) {
    return reply(check_alive().map([] { return SnapshotResult{}; }));
  }
  in_turn(Intent::save, request.terms, reply, [this, reply, name = std::move(request.name)] {
    lifecycle_.snapshot(name, [reply](const Result<CheckpointInfo>& saved) {
      reply(saved.map([](const CheckpointInfo& info) { return SnapshotResult{info}; }));
    });
  });
}

void SandboxState::handle(request::Restore request, const Reply<Ok>& reply) {
  if (!can().checkpoints) {
    return reply(unsupported("checkpoints"));
  }
  in_turn(Intent::adjust, request.terms, reply,
          [this, reply, name = std::move(request.checkpoint)] { lifecycle_.restore(name, reply); });
}

void SandboxState::handle(request::Fork request, const Reply<SandboxRef>& reply) {
  auto made =
      can().checkpoints ? clone_request(std::move(request.session)) : unsupported("checkpoints");
  if (!made) {
    return reply(Failure{std::move(made.error())});
  }
  in_turn(Intent::save, request.terms, reply, [this, reply, fork = std::move(*made)] {
    lifecycle_.save_for_fork([this, reply, fork](Result<Lifecycle::Scratch> tree) {
      if (!tree) {
        return reply(Failure{std::move(tree.error())});
      }
      owner_->adopt({fork.record, fork.definition, std::move(*tree)},
                    inbox_.expect<SandboxRef>(reply));
    });
  });
}

void SandboxState::handle(request::NarrowNetwork request, const Reply<Ok>& reply) {
  in_turn(Intent::adjust, request.terms, reply, [this, reply, allow = std::move(request.allow)] {
    lifecycle_.narrow_network(allow, reply);
  });
}

// Commands

template <class Request>
void SandboxState::launch(Request request, bool foreground,
                          const Reply<typename Request::Reply>& reply) {
  if (!foreground && !can().processes) {
    return reply(unsupported("processes"));
  }
  if (!can().commands) {
    return reply(unsupported("commands"));
  }
  if (request.command.terminal && !can().terminals) {
    return reply(unsupported("terminals"));
  }
  if (auto valid = validate(request.command); !valid) {
    return reply(Failure{std::move(valid.error())});
  }
  if (!request.command.timeout) {
    request.command.timeout = foreground ? session_.provider().exec_timeout : Duration::zero();
  }
  const auto terms = request.terms;
  in_turn(Intent::use, terms, reply, [this, reply, request = std::move(request)]() mutable {
    // Only now, so that the command that caused a start sees what on_start has set.
    const auto own_variables = request.command.env.size();
    session_.add_env_to(request.command);
    if (request.command.env.size() != own_variables) {
      if (auto valid = validate(request.command); !valid) {
        return reply(Failure{std::move(valid.error())});
      }
    }
    reply.forward(process_manager(), std::move(request));
    session_.note_pid(++last_pid_);
  });
}

void SandboxState::handle(request::Exec request, const Reply<ExecResult>& reply) {
  launch(std::move(request), true, reply);
}

void SandboxState::handle(request::Spawn request, const Reply<Spawned>& reply) {
  const bool foreground = request.foreground;
  launch(std::move(request), foreground, reply);
}

const ProcessManagerActor& SandboxState::process_manager() {
  if (!processes_) {
    processes_ = spawn_process_manager(self_.system(), context_, last_pid_);
    self_.monitor(processes_);
  }
  return processes_;
}

// Nobody is left to watch the commands that it began, so the run is ended.
void SandboxState::on_down(caf::actor_id id) {
  if (processes_ && processes_.id() == id) {
    processes_ = nullptr;
    lifecycle_.report_lost("Its process manager failed");
  }
}

// Files, ports and the screen

Workspace SandboxState::workspace() const {
  const auto* connection = lifecycle_.connection();
  return {connection->files, connection->ports, connection->desktop,
          session_.working_directory(connection)};
}

Done<OpenedStream> SandboxState::on_job_done(const Reply<Opened>& reply) {
  return [this, reply, generation = streams_.generation()](const Result<OpenedStream>& opened) {
    reply(opened.and_then([&](const auto& stream) { return streams_.add(stream, generation); }));
  };
}

// What the lifecycle reports

StepRunner::BoundHook SandboxState::hook(HookKind kind) {
  const auto& hook = kind == HookKind::on_start  ? definition_.on_start
                     : kind == HookKind::on_stop ? definition_.on_stop
                                                 : definition_.on_destroy;
  if (!hook) {
    return {};
  }
  const SandboxRef self{self_.handle<SandboxActor>(), session_.record().id, session_.record().uid,
                        can()};
  return [hook, self](const HookCall& call) { return hook(self, call); };
}

void SandboxState::on_connected(const Connection& connection) {
  cpu_time_ = {};
  if (connection.commands) {
    tell(process_manager(), process_control::Attach{connection.commands});
  }
}

void SandboxState::on_ending() {
  const Error stopped{Errc::cancelled, "The sandbox was stopped"};
  tell(processes_, process_control::KillAll{});
  jobs_.cancel_all(stopped);
  streams_.close_all(stopped);
}

void SandboxState::on_ended(const Error& reason) {
  tell(processes_, process_control::Detach{reason});
  jobs_.cancel_all(reason);
  streams_.close_all(reason);
}

void SandboxState::on_paused(bool paused) {
  tell(processes_, process_control::Hold{paused});
}

void SandboxState::on_destroyed() {
  expiry_.stop();
  owner_->on_destroyed(session_.record().uid);
}

void SandboxState::on_released() {
  drop_hooks();
  owner_->on_released(session_.record().uid);
}

// A hook may hold a handle to this sandbox, which would keep the actor alive for good.
void SandboxState::drop_hooks() {
  definition_.on_start = definition_.on_stop = definition_.on_destroy = nullptr;
}

void SandboxState::on_recorded(Session::Record record) {
  if (context_->registrar && record->epoch != 0) {
    context_->registrar->on_recorded(*record);
  }
  owner_->on_recorded(std::move(record));
}

}  // namespace hutch
