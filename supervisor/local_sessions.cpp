#include <hutch/actors/custody_requests.hpp>
#include <hutch/supervisor/local_sessions.hpp>
#include <hutch/supervisor/supervisor_state.hpp>

namespace hutch {
namespace {

/// Answers with an error if it is dropped unused, as a message to an actor that has ended is.
template <class T>
class Debt {
 public:
  explicit Debt(Done<T> done) : done_(std::move(done)) {}
  Debt(const Debt&) = delete;
  Debt& operator=(const Debt&) = delete;
  ~Debt() { pay(fail(Errc::cancelled, "The sandbox or its runtime ended before it could answer")); }

  void pay(Result<T> result) {
    if (done_) {
      std::exchange(done_, {})(std::move(result));
    }
  }

 private:
  Done<T> done_;
};

template <class T>
Done<T> owed(Done<T> done) {
  return [debt = std::make_shared<Debt<T>>(std::move(done))](Result<T> result) {
    debt->pay(std::move(result));
  };
}

void visit(const SupervisorActor& supervisor, std::function<void(SupervisorState&)> run) {
  tell(supervisor, SupervisorState::Visit{std::move(run)});
}

template <class Request>
void pass_on(const SupervisorActor& supervisor, std::string uid, Request request) {
  request.done = owed(std::move(request.done));
  visit(supervisor, [uid = std::move(uid), request = std::move(request)](SupervisorState& state) {
    state.with_sandbox(uid, [request](const Result<SandboxActor>& sandbox) {
      sandbox ? tell(*sandbox, request) : request.done(Failure{sandbox.error()});
    });
  });
}

// What a crash left of a destroy or a seeding. See `Session::store_as_due`.
bool is_remnant(const SessionRecord& record) {
  return record.epoch == 0 && is_due_for_destruction(record);
}

// A remnant's tombstone has no epoch, and says nothing of the session that is to be seeded again.
bool was_destroyed(SandboxIndex& index, const std::string& uid) {
  if (const auto* entry = index.with_uid(uid)) {
    return entry->destroyed;
  }
  const auto* tombstone = index.tombstone(uid);
  return tombstone != nullptr && tombstone->record->epoch != 0;
}

}  // namespace

void LocalSessions::list(Done<std::vector<SessionRecord>> done) const {
  visit(local_, [done = owed(std::move(done))](SupervisorState& state) { done(state.records()); });
}

void LocalSessions::admit(Admission admission, Done<SandboxRef> done) const {
  visit(local_, [admission = std::move(admission), done = owed(std::move(done))](
                    SupervisorState& state) { state.admit(admission, done); });
}

void LocalSessions::give_up(std::string uid, Done<void> done) const {
  pass_on(local_, std::move(uid), sandbox_control::Leave{true, std::move(done)});
}

void LocalSessions::hold(std::string uid, Duration grace, Done<SessionTransfer> done) const {
  pass_on(local_, std::move(uid), sandbox_control::Hold{grace, std::move(done)});
}

void LocalSessions::resume(std::string uid, Done<void> done) const {
  pass_on(local_, std::move(uid), sandbox_control::Resume{std::move(done)});
}

void LocalSessions::release(std::string uid, Done<void> done) const {
  pass_on(local_, std::move(uid), sandbox_control::Leave{false, std::move(done)});
}

std::vector<SessionRecord> SupervisorState::records() const {
  std::vector<SessionRecord> records;
  for (const auto& [uid, entry] : index_.entries()) {
    if (!entry.destroyed && !is_remnant(*entry.record)) {
      records.push_back(*entry.record);
    }
  }
  return records;
}

void SupervisorState::with_sandbox(const std::string& uid, const Done<SandboxActor>& done) {
  if (auto open = check_open(); !open) {
    return done(Failure{std::move(open.error())});
  }
  const auto* entry = index_.with_uid(uid);
  if (entry == nullptr || entry->destroyed) {
    return done(fail(Errc::not_found, "This node has no sandbox '{}'", uid));
  }
  if (entry->actor && !openings_.contains(entry->record->id)) {
    return done(entry->actor);
  }
  load(*entry->record, [this, uid, done](const Result<const SandboxIndex::Entry*>& loaded) {
    loaded ? with_sandbox(uid, done) : done(Failure{loaded.error()});
  });
}

void SupervisorState::admit(const Admission& admission, const Done<SandboxRef>& done) {
  const auto& record = admission.transfer.record;
  auto valid = check_open().and_then([&] { return validate_id("session's id", record.id); });
  if (valid && (record.uid.empty() || record.epoch == 0)) {
    valid = fail(Errc::invalid_argument, "The session '{}' has no uid or no epoch", record.id);
  }
  if (!valid) {
    return done(Failure{std::move(valid.error())});
  }
  if (was_destroyed(index_, record.uid)) {
    return done(Failure{moved_away()});
  }
  if (const auto opening = openings_.find(record.id); opening != openings_.end()) {
    auto& waiters = opening->second.waiters;
    if (waiters.size() >= max_opening_waiters) {
      return done(fail(Errc::resource_exhausted, "Too many callers wait for the session already"));
    }
    waiters.emplace_back([=, this](const auto& /*other*/) { admit(admission, done); });
    return;
  }
  const auto* present = index_.with_session(record.id);
  if (present != nullptr && present->actor) {
    return admit_over(*present, admission, done);
  }
  if (present != nullptr) {
    const bool is_current = admission.arrival == Arrival::opened &&
                            present->record->uid == record.uid &&
                            present->record->epoch == record.epoch;
    return load(*present->record, [=, this](const Result<const SandboxIndex::Entry*>& loaded) {
      if (loaded) {
        return admit(admission, done);
      }
      done(is_current ? stand_in_if_refused(admission.transfer.record.uid, loaded.error())
                      : Failure{loaded.error()});
    });
  }
  open(
      record.id,
      [factory = factory_, admission](const auto& /*stop*/) {
        return plan_admitted(factory, admission);
      },
      [this, admission, uid = record.uid, done](const Result<const SandboxIndex::Entry*>& opened) {
        if (opened && *opened == nullptr) {
          return admit(admission, done);
        }
        // The uid lives on elsewhere, so it must not be found here as destroyed.
        if (!opened && index_.tombstone(uid) != nullptr) {
          index_.forget(uid);
        }
        done(opened.map(&SandboxIndex::Entry::ref));
      });
}

void SupervisorState::admit_over(const SandboxIndex::Entry& present, const Admission& admission,
                                 const Done<SandboxRef>& done) {
  const auto& record = admission.transfer.record;
  const auto& old = *present.record;
  const bool same = old.uid == record.uid && !is_remnant(old);
  if (same && old.epoch > record.epoch) {
    return done(
        fail(Errc::already_exists, "This node has a later epoch of the session '{}'", old.id));
  }
  const auto make_way = [=, this, actor = present.actor] {
    const auto left = [=, this](const Result<void>& result) {
      result ? admit(admission, done) : done(Failure{result.error()});
    };
    tell(actor, sandbox_control::Leave{true, inbox_.expect<void>(left)});
  };
  const bool current = old.epoch == record.epoch || (old.epoch == 0 && record.epoch == 1);
  if (!same || !current || admission.arrival == Arrival::moved) {
    return make_way();
  }
  const auto confirmed = [ref = present.ref(), make_way, done](const Result<void>& result) {
    if (!result && result.error() == moved_away()) {
      return make_way();
    }
    done(result.map([&] { return ref; }));
  };
  const bool replaced =
      record.replaced || (admission.arrival == Arrival::taken_over && record.created);
  tell(present.actor,
       sandbox_control::Confirm{record.epoch, replaced, inbox_.expect<void>(confirmed)});
}

}  // namespace hutch
