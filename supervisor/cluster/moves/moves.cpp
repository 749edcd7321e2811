#include <cstdlib>

#include <hutch/storage/checkpoint_store.hpp>
#include <hutch/supervisor/cluster/moves/moves.hpp>
#include <hutch/supervisor/cluster/moves/remote_checkpoints.hpp>

namespace hutch::cluster {
namespace {

/// A node that has been replaced leaves its address to the new one, so a live one comes first.
const NodeEntry* node_called(const NodeTable& nodes, const std::string& name) {
  const NodeEntry* found = nullptr;
  for (const NodeEntry& node : *nodes) {
    if ((node.record.id == name || node.record.address == name) &&
        (found == nullptr || node.alive)) {
      found = &node;
    }
  }
  return found;
}

}  // namespace

Moves::Moves(NodeContext& context, Ownership& ownership)
    : context_(context),
      parcels_(context),
      drain_(context, ownership, parcels_),
      receiver_(context, ownership) {
  if (context.services.checkpoint_directory().empty()) {
    context.services.checkpoints().set_remote(std::make_shared<RemoteCheckpoints>(context));
  }
}

Moves::~Moves() {
  context_.services.checkpoints().set_remote(nullptr);
}

void Moves::drain(std::string node, Done<std::size_t> moved) {
  if (node.empty() && context_.id.empty()) {
    return moved(fail(Errc::invalid_argument, "A client owns no sessions; name the node to drain"));
  }
  if (node.empty()) {
    return drain_.run(std::move(moved));
  }
  context_.directory.read_nodes(context_.inbox.expect<NodeTable>(
      [this, node = std::move(node), moved = std::move(moved)](const Result<NodeTable>& nodes) {
        nodes ? drain_among(*nodes, node, moved) : moved(Failure{nodes.error()});
      }));
}

void Moves::drain_among(const NodeTable& nodes, const std::string& name,
                        const Done<std::size_t>& moved) {
  const NodeEntry* node = node_called(nodes, name);
  if (node == nullptr) {
    return moved(fail(Errc::not_found, "No node has the id or address '{}'", name));
  }
  if (node->record.id == context_.id) {
    return drain_.run(moved);
  }
  if (!node->alive) {
    return moved(fail(Errc::node_unavailable,
                      "The node {} is down, and only it has its files. Start it, or give them up "
                      "with `hutch cluster forget`",
                      name));
  }
  const auto answered = [moved](const Result<std::string>& count) {
    moved(count.map([](const std::string& digits) -> std::size_t {
      return std::strtoull(digits.c_str(), nullptr, 10);
    }));
  };
  send_call(context_, peer_of(*node), new_call(verb::drain),
            context_.inbox.expect<std::string>(answered));
}

void Moves::serve(const std::string& peer, const caf::message& request, Done<caf::message> done) {
  const auto call = call_in(request);
  if (!call) {
    return done(Failure{call.error()});
  }
  answer(peer, *call, [done = std::move(done)](Result<std::string> bytes) {
    done(std::move(bytes).map(to_answer));
  });
}

void Moves::answer(const std::string& peer, const Record& call, const Done<std::string>& done) {
  const auto acknowledge = [done](const Result<void>& result) {
    done(result.map([] { return std::string{}; }));
  };
  const std::string verb = call.text("verb");
  if (verb == verb::drain) {
    drain_.run([done](const Result<std::size_t>& moved) {
      done(moved.map([](std::size_t count) { return std::to_string(count); }));
    });
  } else if (verb == verb::check_room) {
    acknowledge(receiver_.check_room());
  } else if (verb == verb::take_session) {
    auto offer = offer_in(call);
    offer ? receiver_.take(std::move(*offer), acknowledge) : done(Failure{offer.error()});
  } else if (verb == verb::read_parcel) {
    parcels_.read(call, done);
  } else if (verb == verb::close_parcel) {
    parcels_.close(call);
    acknowledge({});
  } else {
    serve_checkpoint_call(context_, parcels_, peer, call, done);
  }
}

}  // namespace hutch::cluster
