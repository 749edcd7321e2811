#include <array>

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
  const auto term = context_.lease.latest.term;
  if (context_.lease.checked_term == term || std::exchange(checking_, true)) {
    return;
  }
  tasks_.add(reconcile(), [this, term](const Result<void>& outcome) {
    checking_ = false;
    if (outcome && term != context_.lease.latest.term) {
      return check();
    }
    if (outcome) {
      context_.lease.checked_term = term;
    }
    on_checked_(outcome);
  });
}

// The lease stands by now, so nothing that is listed can be taken over any more.
Task<Result<void>> Reconciler::reconcile() {
  Entries listed;
  SessionQuery query{.node = context_.node.id};
  do {
    HUTCH_AWAIT_LET(page, context_.ask_within_term<SessionPage>(&Directory::list, query));
    for (auto& entry : page.sessions) {
      auto uid = entry.record.uid;
      listed.emplace(std::move(uid), std::move(entry));
    }
    query.after = std::move(page.next);
  } while (!query.after.empty());
  HUTCH_AWAIT_LET(stored, context_.node.wait_for<Records>(&LocalSessions::list, local_sessions_));

  Records doubtful = compare(listed, stored);
  std::array<Task<Result<void>>, max_examinations> workers;
  for (auto& worker : workers) {
    worker = examine_each(doubtful);
  }
  Result<void> outcome;
  for (auto& worker : workers) {
    auto examined = co_await worker;
    if (!examined) {
      outcome = std::move(examined);
    }
  }
  co_return outcome;
}

Reconciler::Records Reconciler::compare(const Entries& listed, const Records& stored) {
  Records doubtful;
  auto& sessions = context_.sessions;
  // Later on, an entry may have changed since it was listed, by this node's own hand.
  const bool is_first = context_.lease.checked_term == 0;
  for (const auto& [uid, entry] : listed) {
    if (is_first) {
      sessions.learn(entry.record.id, entry);
    } else if (!sessions.with_uid(uid)) {
      doubtful.push_back(entry.record);
    }
  }
  for (const auto& [session, owned] : sessions.owned()) {
    if (!listed.contains(owned->uid())) {
      doubtful.push_back(owned->entry.record);
    }
  }
  for (const auto& record : stored) {
    if (!listed.contains(record.uid)) {
      if (!is_owned(sessions, record)) {
        doubtful.push_back(record);
      }
    } else if (is_first) {
      // One without an epoch was being claimed for the cluster when the last run ended.
      sessions.with_uid(record.uid)->is_here = record.epoch == 0;
      writer_.on_recorded(record);
    }
  }
  for (const auto& [session, owned] : sessions.owned()) {
    writer_.write(owned);  // It may need encrypting.
  }
  return doubtful;
}

// Several of these share the list. A failure does not keep the other sessions from being examined.
Task<Result<void>> Reconciler::examine_each(Records& doubtful) {
  Result<void> outcome;
  while (!doubtful.empty()) {
    auto examination = examine(std::move(doubtful.back()));
    doubtful.pop_back();
    auto examined = co_await examination;
    if (!examined) {
      outcome = std::move(examined);
    }
  }
  co_return outcome;
}

Task<Result<void>> Reconciler::examine(SessionRecord record) {
  auto& node = context_.node;
  const auto turn = co_await node.take_turn(record.id);
  co_await claimer_.recheck(record.id);
  // Unlike the result of `recheck`, this also finds a sandbox that is being destroyed.
  if (context_.sessions.with_uid(record.uid)) {
    co_return Result<void>{};
  }
  // A session without an epoch is from before the node joined the cluster.
  if (record.epoch == 0) {
    record.epoch = 1;
    HUTCH_AWAIT_LET(claimed, writer_.claim(record));
    if (claimed) {
      claimed->is_here = true;
      // Only loading stores its epoch, without which it would be claimed again.
      [[maybe_unused]] const auto loaded =
          co_await node.wait_for<void>(&SessionClaimer::load, claimer_, claimed);
      co_return Result<void>{};
    }
  }
  // Even if this fails, the sandbox runs no more, and the next check tries again.
  const auto given_up =
      co_await node.wait_for<void>(&LocalSessions::give_up, local_sessions_, record.uid);
  if (given_up) {
    node.services.log(LogLevel::warning, "Given up: it is no longer this node's", record.id);
  } else if (given_up.error().code != Errc::not_found) {
    node.services.log(LogLevel::error, "Cannot give it up: " + given_up.error().message, record.id);
  }
  co_return Result<void>{};
}

}  // namespace hutch::cluster
