#include <hutch/supervisor/cluster/node/reconciler.hpp>

namespace hutch::cluster {
namespace {

constexpr std::size_t max_examinations = 16;

bool is_owned(const Holdings& holdings, const SessionRecord& record) {
  const auto holding = holdings.with_session(record.id);
  return holding && holding->uid() == record.uid;
}

}  // namespace

void Reconciler::check() {
  const auto& standing = estate_.standing;
  if (standing.checked_term != standing.latest.term && !std::exchange(checking_, true)) {
    term_ = standing.latest.term;
    outcome_ = {};
    read_page({});
  }
}

// The lease stands by now, so nothing that is listed can be taken over any more.
void Reconciler::read_page(std::string after) {
  auto& parts = estate_.parts;
  const auto read = [this, &parts](Result<SessionPage> page) {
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
    custody_.list(parts.inbox.expect<Records>([this](const Result<Records>& stored) {
      stored ? compare(*stored) : finish(Failure{stored.error()});
    }));
  };
  parts.directory.list({parts.id, std::move(after)}, estate_.within_term<SessionPage>(read));
}

void Reconciler::compare(const std::vector<SessionRecord>& stored) {
  auto& holdings = estate_.holdings;
  // Later on, an entry may have changed since it was listed, by this node's own hand.
  const bool is_first = estate_.standing.checked_term == 0;
  for (const auto& [uid, entry] : listed_) {
    if (is_first) {
      holdings.learn(entry.record.id, entry);
    } else if (!holdings.with_uid(uid)) {
      doubtful_.push_back(entry.record);
    }
  }
  for (const auto& [session, holding] : holdings.owned()) {
    if (!listed_.contains(holding->uid())) {
      doubtful_.push_back(holding->entry.record);
    }
  }
  for (const auto& record : stored) {
    if (!listed_.contains(record.uid)) {
      if (!is_owned(holdings, record)) {
        doubtful_.push_back(record);
      }
    } else if (is_first) {
      // One without an epoch was being enrolled when the last run ended.
      holdings.with_uid(record.uid)->is_here = record.epoch == 0;
      scribe_.on_recorded(record);
    }
  }
  for (const auto& [session, holding] : holdings.owned()) {
    scribe_.write(holding);  // It may need encrypting.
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
    estate_.turns.take(record.id, [this, record](const Turns::Leave& leave) {
      examine(record, estate_.parts.inbox.expect<void>([this, leave](Result<void> examined) {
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
  custodian_.recheck(record.id, [this, record, done](const HoldingPtr& /*current*/) {
    // That includes one that is being destroyed.
    if (estate_.holdings.with_uid(record.uid)) {
      return done({});
    }
    record.epoch == 0 ? enrol(record, done) : give_up(record, done);
  });
}

// It is loaded at once, since only that stores its epoch, without which it would be enrolled again.
void Reconciler::enrol(SessionRecord record, const Done<void>& done) {
  record.epoch = 1;
  scribe_.claim(record, [this, record, done](const Result<HoldingPtr>& claimed) {
    if (!claimed) {
      return done(Failure{claimed.error()});
    }
    if (!*claimed) {
      return give_up(record, done);
    }
    (*claimed)->is_here = true;
    custodian_.load(*claimed, [done](const Result<void>& /*loaded*/) { done({}); });
  });
}

// Even if that fails, the sandbox runs no more, and the next check tries again.
void Reconciler::give_up(const SessionRecord& record, const Done<void>& done) {
  const auto given_up = [this, session = record.id, done](const Result<void>& result) {
    auto& services = estate_.parts.services;
    if (result) {
      services.log(LogLevel::warning, "Given up: it is no longer this node's", session);
    } else if (result.error().code != Errc::not_found) {
      services.log(LogLevel::error, "Cannot give it up: " + result.error().message, session);
    }
    done({});
  };
  custody_.give_up(record.uid, estate_.parts.inbox.expect<void>(given_up));
}

void Reconciler::finish(const Result<void>& outcome) {
  checking_ = false;
  listed_.clear();
  if (outcome && term_ != estate_.standing.latest.term) {
    return check();
  }
  if (outcome) {
    estate_.standing.checked_term = term_;
  }
  on_checked_(outcome);
}

}  // namespace hutch::cluster
