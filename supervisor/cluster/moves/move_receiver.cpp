#include <hutch/supervisor/cluster/moves/move_receiver.hpp>
#include <hutch/supervisor/cluster/moves/parcels.hpp>

namespace hutch::cluster {
namespace {

constexpr std::size_t max_arriving = 16;

Error withdrawn() {
  return {Errc::node_unavailable, "The session changed while it was being moved"};
}

}  // namespace

struct MoveReceiver::IncomingMove {
  Offer offer{};
  SessionEntry entry{};
  /// The session's turn, which ends with this.
  std::function<void()> leave{};
  Done<void> done{};
  Alarm retry{};

  /// Only the first call counts.
  void answer(Result<void> result) {
    if (done) {
      std::exchange(done, {})(std::move(result));
    }
  }
};

Result<void> MoveReceiver::check_open() const {
  if (own_entry(context_).draining) {
    return fail(Errc::resource_exhausted, "The node {} is draining", context_.id);
  }
  return {};
}

Result<void> MoveReceiver::check_room() const {
  HUTCH_TRY(check_open());
  if (arriving_ >= max_arriving) {
    return fail(Errc::resource_exhausted, "The node {} is taking in {} sessions already",
                context_.id, max_arriving);
  }
  const auto capacity = own_entry(context_).record.capacity;
  if (capacity != 0 && ownership_.owned().size() + arriving_ >= capacity) {
    return fail(Errc::resource_exhausted, "The node {} is full, at {} sessions", context_.id,
                capacity);
  }
  return {};
}

void MoveReceiver::take(Offer offer, Done<void> done) {
  if (auto room = check_room(); !room) {
    return done(std::move(room));
  }
  ++arriving_;
  const auto visit = std::make_shared<IncomingMove>(
      IncomingMove{.offer = std::move(offer), .done = std::move(done)});
  ownership_.in_turn(visit->offer.record.id, [this, visit](std::function<void()> leave) {
    visit->leave = std::move(leave);
    check_offer(visit);
  });
}

// An offer that comes late must not replace a sandbox that has become this node's since.
void MoveReceiver::check_offer(const VisitPtr& visit) {
  const auto found = [this, visit](const Result<Found>& entry) {
    if (!entry) {
      return end(visit, entry.error());
    }
    visit->entry = entry->value_or(SessionEntry{});
    visit->entry.revision == visit->offer.revision ? fetch(visit) : end(visit, withdrawn());
  };
  context_.directory.find_session(visit->offer.record.id, context_.inbox.expect<Found>(found));
}

void MoveReceiver::fetch(const VisitPtr& visit) {
  const auto& files = visit->offer.files;
  if (!files) {
    return admit(visit, nullptr);
  }
  using Tree = std::shared_ptr<ScratchDirectory>;
  const auto download = [client = BlockingNodeClient{context_}, source = visit->offer.source,
                         label = *files, &services = context_.services]() -> Result<Tree> {
    HUTCH_LET(unpacked, fetch_parcel(client, source, label, services.state()));
    return std::move(unpacked.tree);
  };
  run_on<Tree>(context_.services.pool(), context_.inbox, download,
               [this, visit](Result<Tree> tree) {
                 tree ? admit(visit, std::move(*tree)) : end(visit, tree.error());
               });
}

void MoveReceiver::admit(const VisitPtr& visit, std::shared_ptr<ScratchDirectory> tree) {
  SessionTransfer transfer{
      .record = visit->offer.record, .overlay = visit->offer.overlay, .tree = tree};
  ++transfer.record.epoch;
  auto admitted = [this, visit, tree = std::move(tree)](const Result<SandboxRef>& sandbox) mutable {
    // Deleting it blocks.
    context_.services.pool().post([last = std::move(tree)] {});
    if (!sandbox) {
      return end(visit, sandbox.error());
    }
    if (auto open = check_open(); !open) {
      visit->answer(std::move(open));
      return settle(visit, false);
    }
    hand_over(visit);
  };
  local_sessions_.admit({.arrival = Arrival::moved, .transfer = std::move(transfer)},
                        context_.inbox.expect<SandboxRef>(std::move(admitted)));
}

// A change that got no answer may be applied later, so the files stay until one is answered. The
// source need not wait for that: it withdraws its offer, and keeps its copy if it comes too late.
void MoveReceiver::hand_over(const VisitPtr& visit) {
  const auto answered = [this, visit](const Result<Swap>& swap) {
    if (swap) {
      if (swap->applied) {
        visit->answer({});
      }
      return settle(visit, swap->applied);
    }
    visit->answer(Failure{swap.error()});
    visit->retry = retry_soon(context_.inbox, [this, visit] { hand_over(visit); });
  };
  SessionEntry seen = visit->entry;
  seen.record = visit->offer.record;
  context_.directory.hand_over(std::move(seen), visit->offer.incarnation, context_.id,
                               context_.inbox.expect<Swap>(answered));
}

void MoveReceiver::settle(const VisitPtr& visit, bool was_handed_over) {
  ownership_.settle(visit->offer.record.id, [this, visit,
                                             was_handed_over](const Result<bool>& owned) {
    if (owned.value_or(true)) {
      visit->answer(owned.map([](bool /*yes*/) {}));
      return end(visit, withdrawn());
    }
    const auto cleared = context_.inbox.expect<void>(
        [this, visit](const Result<void>& /*cleared*/) { end(visit, withdrawn()); });
    // Once the source has been told that they are here, these are the only files.
    const std::string& uid = visit->offer.record.uid;
    was_handed_over ? local_sessions_.give_up(uid, cleared) : local_sessions_.release(uid, cleared);
  });
}

void MoveReceiver::end(const VisitPtr& visit, const Error& reason) {
  --arriving_;
  visit->leave();
  visit->answer(Failure{reason});
}

}  // namespace hutch::cluster
