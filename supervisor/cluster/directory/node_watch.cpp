#include <hutch/messages/fail.hpp>
#include <hutch/supervisor/cluster/directory/layout.hpp>
#include <hutch/supervisor/cluster/directory/node_watch.hpp>

namespace hutch::cluster {
namespace {

using layout::key;
using Nodes = std::map<std::string, NodeEntry>;

constexpr Duration pause_before_reloading{100};
constexpr std::size_t max_line_bytes = std::size_t{16} << 20;

etcd::Keys node_keys() {
  return etcd::with_prefix(std::string{layout::nodes});
}

void apply(Nodes& nodes, const etcd::Pair& pair, bool exists) {
  const std::string id = pair.key.substr(pair.key.rfind('/') + 1);
  if (pair.key.starts_with(layout::about) && !exists) {
    nodes.erase(id);
  } else if (pair.key.starts_with(layout::about)) {
    // A record of a newer format leaves a node that is there, and speaks no protocol of ours.
    nodes[id].record = layout::decode_node(pair.value).value_or(NodeRecord{.id = id});
  } else if (const auto node = nodes.find(id); node == nodes.end()) {
    return;  // A node's record sorts, and is written, before its other keys.
  } else if (pair.key.starts_with(layout::alive)) {
    node->second.alive = exists;
    node->second.incarnation = exists ? pair.revision : 0;
  } else if (pair.key.starts_with(layout::draining)) {
    node->second.draining = exists;
  } else if (pair.key.starts_with(layout::forgotten)) {
    node->second.forgotten = exists;
  }
}

Nodes to_nodes(const etcd::Outcome& outcome) {
  Nodes nodes;
  for (const etcd::Pair& pair : outcome.pairs) {
    apply(nodes, pair, true);
  }
  return nodes;
}

NodeTable to_table(const Nodes& nodes) {
  auto table = std::make_shared<std::vector<NodeEntry>>();
  for (const auto& [id, node] : nodes) {
    table->push_back(node);
  }
  return table;
}

}  // namespace

void NodeWatch::start(std::function<void(const NodeTable&)> on_change, const Done<void>& done) {
  on_change_ = std::move(on_change);
  gateway_.on_doubt([this] {
    if (stream_) {
      start_over();
    }
  });
  load(done);
}

NodeTable NodeWatch::table() const {
  const std::scoped_lock lock{mutex_};
  return table_;
}

void NodeWatch::read(const Done<NodeTable>& done) {
  gateway_.transact({.then = {etcd::get(node_keys())}}, [done](Result<etcd::Outcome> outcome) {
    done(outcome.map(to_nodes).map(to_table));
  });
}

void NodeWatch::set_draining(const std::string& node, bool draining, const Done<void>& done) {
  const auto mark = key(layout::draining, node);
  gateway_.transact({.when = {etcd::present(key(layout::about, node))},
                     .then = {draining ? etcd::put(mark, "") : etcd::remove(mark)}},
                    [node, done](Result<etcd::Outcome> outcome) {
                      if (outcome && !outcome->succeeded) {
                        done(fail(Errc::not_found, "The cluster has no node '{}'", node));
                      } else {
                        done(outcome.map([](const etcd::Outcome&) {}));
                      }
                    });
}

void NodeWatch::forget(const std::string& node, const Done<std::size_t>& done) {
  const auto about = key(layout::about, node);
  const auto marked = [node, done](const Result<etcd::Outcome>& outcome) {
    if (!outcome) {
      done(Failure{outcome.error()});
    } else if (outcome->succeeded) {
      done(outcome->count);
    } else if (outcome->pairs.empty()) {
      done(fail(Errc::not_found, "The cluster has no node '{}'", node));
    } else {
      done(fail(Errc::not_ready,
                "The node {} is alive, or has been silent for less than the takeover time. Drain a "
                "node that "
                "runs; for one that has stopped, try again once it is listed as dead",
                node));
    }
  };
  gateway_.transact({.when = {etcd::present(about), etcd::absent({key(layout::alive, node)})},
                     .then = {etcd::put(key(layout::forgotten, node), ""),
                              etcd::get(etcd::with_prefix(layout::owned_by(node)), 1)},
                     .otherwise = {etcd::get({about})}},
                    marked);
}

void NodeWatch::forget_the_departed() {
  read([this](const Result<NodeTable>& table) {
    if (!table) {
      return;
    }
    for (const NodeEntry& node : **table) {
      const std::string& id = node.record.id;
      if (!node.alive) {
        gateway_.transact(
            {.when = {etcd::absent({key(layout::alive, id)}),
                      etcd::absent(etcd::with_prefix(layout::owned_by(id)))},
             .then = {etcd::remove(key(layout::about, id)), etcd::remove(key(layout::draining, id)),
                      etcd::remove(key(layout::forgotten, id))}},
            [](const Result<etcd::Outcome>&) {});
      }
    }
  });
}

void NodeWatch::load(const Done<void>& done) {
  gateway_.transact({.then = {etcd::get(node_keys())}}, [this, done](Result<etcd::Outcome> read) {
    if (!read) {
      start_over();
      done(Failure{read.error()});
      return;
    }
    nodes_ = to_nodes(*read);
    partial_line_.clear();
    stream_ =
        gateway_.stream("watch", fmt::format(R"({{"create_request":{{{},"start_revision":"{}"}}}})",
                                             etcd::to_members(node_keys()), read->revision + 1));
    listen();
    publish();
    done({});
  });
}

void NodeWatch::listen() {
  if (!stream_) {
    return;
  }
  stream_->read([this, stream = std::weak_ptr{stream_}](Result<Bytes> bytes) {
    if (stream.expired()) {
      return;
    }
    if (bytes && !bytes->empty() && take(bytes->view())) {
      listen();
    } else {
      start_over();
    }
  });
}

Result<void> NodeWatch::take(std::string_view bytes) {
  partial_line_ += bytes;
  bool changed = false;
  std::size_t begin = 0;
  for (std::size_t end = 0; (end = partial_line_.find('\n', begin)) != std::string::npos;
       begin = end + 1) {
    HUTCH_LET(line, JsonReader::parse(std::string_view{partial_line_}.substr(begin, end - begin)));
    const JsonReader result = line.object("result");
    if (!line.has("result") || result.flag("canceled").value_or(false)) {
      return fail(Errc::cancelled, "etcd ended the watch");
    }
    for (const JsonReader& event : result.objects("events")) {
      apply(nodes_, etcd::read_pair(event.object("kv")), event.text("type") != "DELETE");
      changed = true;
    }
    HUTCH_TRY(line.check());
  }
  partial_line_.erase(0, begin);
  if (partial_line_.size() > max_line_bytes) {
    return fail(Errc::resource_exhausted, "A line from etcd is too long");
  }
  if (changed) {
    publish();
  }
  return {};
}

// Reading afresh, rather than resuming, also copes with a history that etcd has compacted.
void NodeWatch::start_over() {
  stream_.reset();
  pause_ = reactor_.after(pause_before_reloading, [this] { load([](const Result<void>&) {}); });
}

void NodeWatch::publish() {
  const NodeTable table = to_table(nodes_);
  {
    const std::scoped_lock lock{mutex_};
    table_ = table;
  }
  if (on_change_) {
    on_change_(table);
  }
}

}  // namespace hutch::cluster
