#include <hutch/supervisor/cluster/node/reconciler.hpp>

namespace hutch::cluster {
namespace {

constexpr std::size_t max_examinations = 16;

bool is_owned(const OwnedSessions& sessions, const SessionRecord& record) {
  const auto owned = sessions.with_session(record.id);
  return owned && owned->uid() == record.uid;
}

}  // namespace

void Reconciler::check() {
  const auto& lease = context_.lease;
  if (lease.checked_term != lease.latest.term && !std::exchange(checking_, true)) {
    term_ = lease.latest.term;
    outcome_ = {};
    read_page({});
  }
}

// The lease stands by now, so nothing that is listed can be taken over any more.
void Reconciler::read_page(std::string after) {
  auto& node = context_.node;
  const auto read = [this, &node](Result<SessionPage> page) {
    if (!page) {
      return finish(Failure{std::move(page.error())});
    }
    for (auto& entry : page->sessions) {
      auto uid = entry.record.uid;
      listed_.emplace(std::move(uid), std::move(entry));
    }
    if (!page->next.empty()) {
      return read_page(std::move(page->next));
    }
    using Records = std::vector<SessionRecord>;
    local_sessions_.list(node.inbox.expect<Records>([this](const Result<Records>& stored) {
      stored ? compare(*stored) : finish(Failure{stored.error()});
    }));
  };
  node.directory.list({node.id, std::move(after)}, context_.within_term<SessionPage>(read));
}

void Reconciler::compare(const std::vector<SessionRecord>& stored) {
  auto& sessions = context_.sessions;
  // Later on, an entry may have changed since it was listed, by this node's own hand.
  const bool is_first = context_.lease.checked_term == 0;
  for (const auto& [uid, entry] : listed_) {
    if (is_first) {
      sessions.learn(entry.record.id, entry);
    } else if (!sessions.with_uid(uid)) {
      doubtful_.push_back(entry.record);
    }
  }
  for (const auto& [session, owned] : sessions.owned()) {
    if (!listed_.contains(owned->uid())) {
      doubtful_.push_back(owned->entry.record);
    }
  }
  for (const auto& record : stored) {
    if (!listed_.contains(record.uid)) {
      if (!is_owned(sessions, record)) {
        doubtful_.push_back(record);
      }
    } else if (is_first) {
      // One without an epoch was being enrolled when the last run ended.
      sessions.with_uid(record.uid)->is_here = record.epoch == 0;
      writer_.on_recorded(record);
    }
  }
  for (const auto& [session, owned] : sessions.owned()) {
    writer_.write(owned);  // It may need encrypting.
  }
  examine_next();
}

void Reconciler::examine_next() {
  if (doubtful_.empty() && examining_ == 0) {
    return finish(outcome_);
  }
  while (!doubtful_.empty() && examining_ < max_examinations) {
    ++examining_;
    const auto record = std::move(doubtful_.back());
    doubtful_.pop_back();
    context_.turns.take(record.id, [this, record](const Turns::Leave& leave) {
      examine(record, context_.node.inbox.expect<void>([this, leave](Result<void> examined) {
        if (!examined) {
          outcome_ = std::move(examined);
        }
        --examining_;
        examine_next();
      }));
    });
  }
}

void Reconciler::examine(const SessionRecord& record, const Done<void>& done) {
  claimer_.recheck(record.id, [this, record, done](const OwnedSessionPtr& /*current*/) {
    // That includes one that is being destroyed.
    if (context_.sessions.with_uid(record.uid)) {
      return done({});
    }
    record.epoch == 0 ? enrol(record, done) : give_up(record, done);
  });
}

// It is loaded at once, since only that stores its epoch, without which it would be enrolled again.
void Reconciler::enrol(SessionRecord record, const Done<void>& done) {
  record.epoch = 1;
  writer_.claim(record, [this, record, done](const Result<OwnedSessionPtr>& claimed) {
    if (!claimed) {
      return done(Failure{claimed.error()});
    }
    if (!*claimed) {
      return give_up(record, done);
    }
    (*claimed)->is_here = true;
    claimer_.load(*claimed, [done](const Result<void>& /*loaded*/) { done({}); });
  });
}

// Even if that fails, the sandbox runs no more, and the next check tries again.
void Reconciler::give_up(const SessionRecord& record, const Done<void>& done) {
  const auto given_up = [this, session = record.id, done](const Result<void>& result) {
    auto& services = context_.node.services;
    if (result) {
      services.log(LogLevel::warning, "Given up: it is no longer this node's", session);
    } else if (result.error().code != Errc::not_found) {
      services.log(LogLevel::error, "Cannot give it up: " + result.error().message, session);
    }
    done({});
  };
  local_sessions_.give_up(record.uid, context_.node.inbox.expect<void>(given_up));
}

void Reconciler::finish(const Result<void>& outcome) {
  checking_ = false;
  listed_.clear();
  if (outcome && term_ != context_.lease.latest.term) {
    return check();
  }
  if (outcome) {
    context_.lease.checked_term = term_;
  }
  on_checked_(outcome);
}

}  // namespace hutch::cluster
