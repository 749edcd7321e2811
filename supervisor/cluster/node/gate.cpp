#include <hutch/actors/custody_requests.hpp>
#include <hutch/messages/protocol/reply.hpp>
#include <hutch/supervisor/cluster/node/gate.hpp>

namespace hutch::cluster {
namespace {

void notify(const Holding& holding, caf::message request) {
  tell_message(caf::actor_cast<caf::strong_actor_ptr>(holding.sandbox.actor), std::move(request));
}

}  // namespace

Gate::Gate(Estate& estate, Custodian& custodian)
    : estate_(estate), custodian_(custodian), last_id_(std::hash<std::string>{}(make_uid()) >> 1) {}

HoldingPtr Gate::addressee(const Envelope& envelope) const {
  const auto holding = estate_.holdings.with_uid(envelope.uid);
  return holding && holding->epoch() == envelope.epoch ? holding : nullptr;
}

Gate::Dock& Gate::dock_of(const HoldingPtr& holding) {
  auto& dock = docks_[holding->uid()];
  dock.holding = holding;
  return dock;
}

// Requests

void Gate::pass(const std::string& peer, Envelope envelope, Answer answer) {
  const auto holding = addressee(envelope);
  if (!holding) {
    return answer(Failure{moved_away()});
  }
  if (auto serving = estate_.check_serving(*holding); !serving) {
    return answer(Failure{std::move(serving.error())});
  }
  auto& dock = dock_of(holding);
  if (dock.loans.is_recalled(envelope.body)) {
    return answer(fail(Errc::node_unavailable,
                       "The node {} lost touch with the caller or with etcd, and closed the stream",
                       estate_.parts.id));
  }
  Call call{peer, std::move(answer), std::move(envelope.body)};
  if (dock.on_quiet && peek<request::Cancel>(call.request) != nullptr) {
    notify(*holding, call.request);  // It waits too, since its request may be among the parked.
  } else if (dock.on_quiet && continues_work(call.request)) {
    return send(dock, std::move(call));
  }
  if (dock.parked.size() >= max_parked_requests) {
    return call.answer(fail(Errc::resource_exhausted, "{} requests wait for the sandbox already",
                            max_parked_requests));
  }
  dock.parked.push_back(std::move(call));
  advance(envelope.uid);
}

// Does whatever the dock's state now allows.
void Gate::advance(const std::string& uid) {
  const auto found = docks_.find(uid);
  if (found == docks_.end() || found->second.loading) {
    return;
  }
  auto& dock = found->second;
  if (!dock.parked.empty() && !dock.holding->held) {
    if (!Custodian::is_loaded(*dock.holding)) {
      dock.loading = true;
      const auto holding = dock.holding;
      return custodian_.load(holding,
                             [this, holding](const auto& loaded) { on_loaded(holding, loaded); });
    }
    for (; !dock.parked.empty(); dock.parked.pop_front()) {
      send(dock, std::move(dock.parked.front()));
    }
  }
  if (dock.under_way.empty() && dock.loans.empty()) {
    const auto on_quiet = std::exchange(dock.on_quiet, {});
    if (dock.parked.empty() && !dock.loans.has_recalled()) {
      docks_.erase(found);
    }
    if (on_quiet) {
      on_quiet({});
    }
  }
}

void Gate::on_loaded(const HoldingPtr& holding, const Result<void>& loaded) {
  if (holding->dropped) {
    return;
  }
  auto& dock = dock_of(holding);
  dock.loading = false;
  if (!loaded) {
    for (const auto& call : std::exchange(dock.parked, {})) {
      call.answer(Failure{loaded.error()});
    }
  }
  advance(holding->uid());
}

void Gate::send(Dock& dock, Call call) {
  const auto id = ++last_id_;
  call.trace = trace(call.request, id);
  dock.loans.on_request(call.request);
  auto request = std::exchange(call.request, {});
  dock.under_way.emplace(id, std::move(call));
  ask_actor(estate_.parts.system,
            caf::actor_cast<caf::strong_actor_ptr>(dock.holding->sandbox.actor), std::move(request),
            [this, slot = estate_.parts.inbox.slot(), uid = dock.holding->uid(),
             id](Result<caf::message> reply) {
              slot->post([this, uid, id, reply = std::move(reply)]() mutable {
                on_reply(uid, id, std::move(reply));
              });
            });
}

// Replies

void Gate::on_reply(const std::string& uid, std::uint64_t id, Result<caf::message> reply) {
  const auto found = docks_.find(uid);
  if (found == docks_.end() || !found->second.under_way.contains(id)) {
    return;
  }
  auto& dock = found->second;
  const auto call = std::move(dock.under_way.extract(id).mapped());
  const auto serving = estate_.check_serving(*dock.holding);
  // What is opened for a caller who will not hear of it is lent to nobody, and recalled at once.
  const bool is_heard = call.answer && serving;
  if (reply) {
    dock.loans.on_reply(is_heard ? call.peer : std::string{}, call.trace, *reply);
  }
  if (!is_heard) {
    for (auto& request : dock.loans.recall([](const auto& peer) { return peer.empty(); })) {
      notify(*dock.holding, std::move(request));
    }
  }
  const auto holding = dock.holding;
  advance(uid);
  if (call.answer) {
    call.answer(serving.and_then([&] {
      return std::move(reply).and_then(
          [&](caf::message content) { return stamp(*holding, std::move(content)); });
    }));
  }
}

Result<caf::message> Gate::stamp(const Holding& holding, caf::message reply) const {
  if (peek<SandboxInfo>(reply) != nullptr) {
    auto& info = reply.get_mutable_as<SandboxInfo>(0);
    info.node = estate_.parts.id;
    info.epoch = holding.epoch();
  } else if (peek<SandboxRef>(reply) != nullptr) {
    // A clone's own actor would be a way round the gate.
    reply.get_mutable_as<SandboxRef>(0).actor = nullptr;
  }
  return reply;
}

void Gate::on_told(const Envelope& envelope) {
  if (const auto holding = addressee(envelope)) {
    notify(*holding, pack(sandbox_control::LossReported{}));
  }
}

// Holding and closing

void Gate::hold(const HoldingPtr& holding, Duration grace, Done<void> done) {
  holding->held = true;
  auto& dock = dock_of(holding);
  dock.on_quiet = std::move(done);
  dock.grace = estate_.parts.inbox.after(grace, [&dock] {
    if (dock.on_quiet) {
      std::exchange(dock.on_quiet, {})({});
    }
  });
  advance(holding->uid());
}

void Gate::reopen(const HoldingPtr& holding) {
  holding->held = false;
  advance(holding->uid());
}

void Gate::on_dropped(const Holding& holding) {
  auto extracted = docks_.extract(holding.uid());
  if (!extracted) {
    return;
  }
  const auto& dock = extracted.mapped();
  const auto gone =
      holding.entry.destroyed
          ? fail(Errc::destroyed, "The sandbox was destroyed")
          : fail(Errc::node_unavailable,
                 "The sandbox left the node {} while the request was under way", estate_.parts.id);
  for (const auto& [id, call] : dock.under_way) {
    if (call.answer) {
      call.answer(gone);
    }
  }
  for (const auto& call : dock.parked) {
    call.answer(Failure{moved_away()});
  }
  if (dock.on_quiet) {
    dock.on_quiet(gone);
  }
}

void Gate::turn_out(const PeerFilter& is_meant, const Error& reason) {
  std::vector<Answer> refused;
  std::vector<std::string> uids;
  for (auto& [uid, dock] : docks_) {
    uids.push_back(uid);
    for (auto& [id, call] : dock.under_way) {
      if (call.answer && is_meant(call.peer)) {
        refused.push_back(std::exchange(call.answer, {}));
        notify(*dock.holding, pack(request::Cancel{call.trace.ticket}));
      }
    }
    std::erase_if(dock.parked, [&](const Call& call) {
      const bool meant = is_meant(call.peer);
      if (meant) {
        refused.push_back(call.answer);
      }
      return meant;
    });
    for (auto& request : dock.loans.recall(is_meant)) {
      notify(*dock.holding, std::move(request));
    }
  }
  for (const auto& uid : uids) {
    advance(uid);
  }
  for (const auto& answer : refused) {
    answer(Failure{reason});
  }
}

}  // namespace hutch::cluster
