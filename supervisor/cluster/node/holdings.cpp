#include <hutch/messages/protocol/reply.hpp>
#include <hutch/supervisor/cluster/node/holdings.hpp>
#include <hutch/supervisor/roster.hpp>

namespace hutch::cluster {
namespace {

constexpr Duration time_to_read = std::chrono::minutes{1};

HoldingPtr found_in(const std::unordered_map<std::string, HoldingPtr>& table,
                    const std::string& key) {
  const auto found = table.find(key);
  return found == table.end() ? nullptr : found->second;
}

}  // namespace

HoldingPtr Holdings::with_uid(const std::string& uid) const {
  return found_in(by_uid_, uid);
}

HoldingPtr Holdings::with_session(const std::string& session) const {
  return found_in(by_session_, session);
}

HoldingPtr Holdings::find(const Wanted& wanted) const {
  auto holding = with_uid(wanted.uid);
  return holding ? holding : with_session(wanted.session);
}

HoldingPtr Holdings::learn(const std::string& session, std::optional<SessionEntry> entry) {
  // An erasure takes no turn, so it may have overtaken this answer.
  if (const auto same = entry ? with_uid(entry->record.uid) : nullptr;
      same && same->entry.destroyed) {
    return nullptr;
  }
  const bool ours = entry && entry->node == parts_.id;
  if (auto known = with_session(session)) {
    const bool exists = entry && entry->record.uid == known->uid();
    if (exists && ours && known->epoch() == entry->record.epoch) {
      if (known->in_doubt && *known->in_doubt < entry->revision) {
        known->in_doubt.reset();
      }
      known->entry = std::move(*entry);
      return known;
    }
    !exists && (known->erasures > 0 || known->in_doubt) ? mark_destroyed(known) : drop(known);
  }
  if (!ours) {
    return nullptr;
  }
  auto holding = std::make_shared<Holding>(Holding{.entry = std::move(*entry)});
  by_uid_[holding->uid()] = by_session_[holding->session()] = holding;
  parts_.directory.report({.sessions = by_session_.size()});
  return holding;
}

void Holdings::mark_destroyed(const HoldingPtr& holding) {
  if (std::exchange(holding->entry.destroyed, true)) {
    return;
  }
  holding->unwritten = nullptr;
  // The destroy that asked for it has failed, and its sandbox has carried on.
  if (std::exchange(holding->in_doubt, std::nullopt)) {
    tell(holding->sandbox.actor, request::Destroy{.force = true});
  }
  free_session(holding);
  destroyed_.emplace_back(deadline_after(time_to_read), holding);
  sweep();
}

void Holdings::drop(const HoldingPtr& holding) {
  if (!std::exchange(holding->dropped, true)) {
    free_session(holding);
    by_uid_.erase(holding->uid());
    on_dropped_(*holding);
  }
}

void Holdings::free_session(const HoldingPtr& holding) {
  if (with_session(holding->session()) == holding) {
    by_session_.erase(holding->session());
    parts_.directory.report({.sessions = by_session_.size()});
  }
}

void Holdings::sweep() {
  while (!destroyed_.empty() && (destroyed_.size() > max_tombstones ||
                                 destroyed_.front().first <= Deadline::clock::now())) {
    drop(destroyed_.front().second);
    destroyed_.pop_front();
  }
  if (!destroyed_.empty() && !sweep_.is_set()) {
    sweep_ = parts_.inbox.at(destroyed_.front().first, [this] { sweep(); });
  }
}

Result<void> Estate::check_serving() const {
  if (!standing.serves(boot_time())) {
    return Failure{fenced()};
  }
  return {};
}

Result<void> Estate::check_serving(const Holding& holding) const {
  if (holding.in_doubt) {
    return fail(Errc::node_unavailable,
                "etcd did not answer when the sandbox was to be destroyed, so it is not served "
                "until etcd says whether that took effect");
  }
  return check_serving();
}

Error Estate::fenced() const {
  return fail(Errc::node_unavailable,
              "The node {} has lost touch with etcd, and serves nothing until it has checked "
              "which sessions it owns",
              parts.id)
      .value();
}

}  // namespace hutch::cluster
