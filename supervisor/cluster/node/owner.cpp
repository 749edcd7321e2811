#include <hutch/supervisor/cluster/node/listing.hpp>
#include <hutch/supervisor/cluster/node/owner.hpp>

namespace hutch::cluster {
namespace {

Wanted wanted_by(const Envelope& envelope) {
  if (const auto* open = peek<request::Open>(envelope.body)) {
    return {.session = open->session, .create = open->options};
  }
  const auto* find = peek<request::Find>(envelope.body);
  return {.uid = envelope.uid,
          .session = find != nullptr ? find->name : std::string{},
          .abandon = envelope.topic == Topic::abandon};
}

}  // namespace

Owner::Owner(Parts& parts)
    : parts_(parts),
      fence_(parts.services.shared<Fence>()),
      estate_{parts, {parts, [this](const Holding& holding) { gate_.on_dropped(holding); }}},
      reconciler_(estate_, custodian_, scribe_,
                  [this](const Result<void>& checked) { on_checked(checked); }) {}

// The deadline

void Owner::on_renewal(const Renewal& renewal) {
  estate_.standing = estate_.standing.renewed(renewal, boot_time(), parts_.takeover_time);
  reconciler_.check();
  extend_deadline();
}

// A check that has failed is begun again by the next renewal.
void Owner::on_checked(const Result<void>& checked) {
  extend_deadline();
  if (on_first_check_) {
    std::exchange(on_first_check_, {})(checked);
  } else if (!checked) {
    parts_.services.log(LogLevel::warning,
                        "Cannot check what this node owns: " + checked.error().message);
  }
}

void Owner::extend_deadline() {
  const auto& standing = estate_.standing;
  const auto now = boot_time();
  if (!standing.serves(now)) {
    return;
  }
  fence_.extend(standing.latest.deadline);
  const auto left = std::chrono::ceil<Duration>(standing.latest.deadline - now);
  deadline_ = parts_.inbox.after(left, [this] {
    const auto reason = estate_.fenced();
    parts_.services.log(LogLevel::error, reason.message);
    gate_.turn_out([](const std::string& /*peer*/) { return true; }, reason);
  });
}

// Serving

void Owner::serve(const std::string& peer, Envelope envelope, Answer answer) {
  if (closed_ && peer != parts_.id) {
    return answer(Failure{closing()});
  }
  if (auto serving = estate_.check_serving(); !serving) {
    return answer(Failure{std::move(serving.error())});
  }
  switch (envelope.topic) {
    case Topic::forward:
      return gate_.pass(peer, std::move(envelope), std::move(answer));
    case Topic::seek:
      return introduce(estate_.holdings.find(wanted_by(envelope)), answer);
    case Topic::acquire:
    case Topic::abandon:
      return acquire(envelope, answer);
    case Topic::list:
      return list_own(estate_, [answer](Result<Listed> own) {
        answer(std::move(own).map([](Listed listed) { return pack(std::move(listed)); }));
      });
    case Topic::told:
      gate_.on_told(envelope);
      return answer(pack(Ok{}));
    case Topic::probe:
      return answer(pack(Ok{}));
    default:
      return answer(fail(Errc::invalid_argument, "The message is no request"));
  }
}

void Owner::acquire(const Envelope& envelope, const Answer& answer) {
  custodian_.acquire(wanted_by(envelope), [this, answer](const Result<HoldingPtr>& holding) {
    holding ? introduce(*holding, answer) : answer(Failure{holding.error()});
  });
}

void Owner::introduce(const HoldingPtr& holding, const Answer& answer) {
  if (!holding) {
    return answer(Failure{moved_away()});
  }
  custodian_.load(holding, [this, holding, answer](const Result<void>& loaded) {
    answer(loaded.and_then([&] { return estate_.check_serving(*holding); }).map([&] {
      auto sandbox = holding->sandbox;
      sandbox.actor = nullptr;
      return seal({Topic::located, holding->uid(), holding->epoch(), pack(std::move(sandbox))});
    }));
  });
}

void Owner::on_peer_gone(const std::string& peer) {
  gate_.turn_out([&](const std::string& other) { return other == peer; },
                 {Errc::node_unavailable, "The connection between the nodes has ended"});
}

void Owner::close() {
  closed_ = true;
  gate_.turn_out([this](const std::string& peer) { return peer != parts_.id; }, closing());
}

Error Owner::closing() const {
  return fail(Errc::node_unavailable, "The node {} is shutting down", parts_.id).value();
}

// Moves

std::vector<std::string> Owner::owned() const {
  std::vector<std::string> uids;
  for (const auto& [session, holding] : estate_.holdings.owned()) {
    uids.push_back(holding->uid());
  }
  return uids;
}

void Owner::in_turn(const std::string& session, Turns::Task task) {
  estate_.turns.take(session, std::move(task));
}

// It is loaded first, since a load during the move could bring back what has just left.
void Owner::hold(const std::string& uid, Duration grace, Done<void> done) {
  const auto not_owned = fail(Errc::not_found, "This node does not own the sandbox '{}'", uid);
  const auto holding = estate_.holdings.with_uid(uid);
  if (!holding || holding->entry.destroyed) {
    return done(not_owned);
  }
  custodian_.load(holding, [=, this, done = std::move(done)](Result<void> loaded) {
    // Loading destroys a sandbox whose lifetime has run out.
    if (holding->entry.destroyed) {
      return done(not_owned);
    }
    loaded ? gate_.hold(holding, grace, done) : done(std::move(loaded));
  });
}

void Owner::settle(const std::string& session, Done<bool> done) {
  custodian_.recheck(session, [this, done = std::move(done)](const HoldingPtr& holding) {
    if (holding) {
      holding->is_here = true;
      gate_.reopen(holding);
      scribe_.write(holding);
    }
    done(holding != nullptr);
  });
}

}  // namespace hutch::cluster
