#include <unistd.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/awaited.hpp>
#include <hutch/supervisor/cluster/directory/directory.hpp>
#include <hutch/supervisor/cluster/directory/gateway.hpp>
#include <hutch/supervisor/cluster/directory/layout.hpp>
#include <hutch/supervisor/cluster/directory/node_lease.hpp>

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

/// etcd grants no shorter lease.
constexpr std::chrono::seconds min_takeover_time{2};
constexpr std::chrono::hours max_takeover_time{24};

Result<void> check_endpoint(std::string_view url, bool tls_options) {
  const bool secure = url.starts_with("https://");
  const auto host = secure || url.starts_with("http://") ? url.substr(url.find("//") + 2) : "";
  if (host.empty() || host.find_first_of("/?#@, \t\r\n") != std::string_view::npos) {
    return fail(Errc::invalid_config, "'{}' is not a URL of etcd, such as http://10.0.0.1:2379",
                url);
  }
  if (tls_options && !secure) {
    return fail(Errc::invalid_config, "Certificates for etcd were given, but {} is not https", url);
  }
  return {};
}

Result<void> check(const DirectoryOptions& options) {
  if (options.endpoints.empty()) {
    return fail(Errc::invalid_config, "A cluster needs the URL of at least one member of etcd");
  }
  if (options.cert_file.empty() != options.key_file.empty()) {
    return fail(Errc::invalid_config, "A certificate for etcd and its key must be given together");
  }
  for (const std::string& url : options.endpoints) {
    HUTCH_TRY(check_endpoint(url, !options.ca_file.empty() || !options.cert_file.empty()));
  }
  for (const auto& file : {options.ca_file, options.cert_file, options.key_file}) {
    if (!file.empty() && ::access(file.c_str(), R_OK) != 0) {
      const Error cause = system_failure(errno, file.native()).value();
      return Failure{caused_by(Errc::invalid_config, "Cannot read a PEM file for etcd", cause)};
    }
  }
  if (options.takeover_time < min_takeover_time || options.takeover_time > max_takeover_time) {
    return fail(Errc::invalid_config, "The takeover time must be from {} seconds to {} hours",
                min_takeover_time.count(), max_takeover_time.count());
  }
  return {};
}

}  // namespace

/// Holds the table of nodes, and keeps it current with a watch in etcd. Any thread may call
/// `table`, and only the reactor's may call the rest.
class NodeWatch {
 public:
  NodeWatch(Reactor& reactor, etcd::Gateway& gateway) : reactor_(reactor), gateway_(gateway) {}

  void start(std::function<void(const NodeTable&)> on_change, const Done<void>& done) {
    on_change_ = std::move(on_change);
    gateway_.on_doubt([this] {
      if (stream_) {
        start_over();
      }
    });
    load(done);
  }

  NodeTable table() const {
    const std::scoped_lock lock{mutex_};
    return table_;
  }

 private:
  void load(const Done<void>& done) {
    gateway_.transact({.then = {etcd::get(node_keys())}}, [this, done](Result<etcd::Outcome> read) {
      if (!read) {
        start_over();
        done(Failure{read.error()});
        return;
      }
      nodes_ = to_nodes(*read);
      partial_line_.clear();
      stream_ = gateway_.stream("watch",
                                fmt::format(R"({{"create_request":{{{},"start_revision":"{}"}}}})",
                                            etcd::to_members(node_keys()), read->revision + 1));
      listen();
      publish();
      done({});
    });
  }

  void listen() {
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

  Result<void> take(std::string_view bytes) {
    partial_line_ += bytes;
    bool changed = false;
    std::size_t begin = 0;
    for (std::size_t end = 0; (end = partial_line_.find('\n', begin)) != std::string::npos;
         begin = end + 1) {
      HUTCH_LET(line,
                JsonReader::parse(std::string_view{partial_line_}.substr(begin, end - begin)));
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
  void start_over() {
    stream_.reset();
    pause_ = reactor_.after(pause_before_reloading, [this] { load([](const Result<void>&) {}); });
  }

  void publish() {
    const NodeTable table = to_table(nodes_);
    {
      const std::scoped_lock lock{mutex_};
      table_ = table;
    }
    if (on_change_) {
      on_change_(table);
    }
  }

  Reactor& reactor_;
  etcd::Gateway& gateway_;
  std::function<void(const NodeTable&)> on_change_;
  std::map<std::string, NodeEntry> nodes_;
  std::shared_ptr<http_client::Call> stream_;
  std::string partial_line_;
  Reactor::Timer pause_;

  mutable std::mutex mutex_;
  NodeTable table_ = std::make_shared<std::vector<NodeEntry>>();
};

Result<std::unique_ptr<Directory>> Directory::open(DirectoryOptions options) {
  for (std::string& url : options.endpoints) {
    if (url.ends_with('/')) {
      url.pop_back();
    }
  }
  HUTCH_TRY(check(options));
  HUTCH_LET(reactor, Reactor::start());
  return std::unique_ptr<Directory>{new Directory{std::move(options), std::move(reactor)}};
}

Directory::Directory(DirectoryOptions options, std::unique_ptr<Reactor> reactor)
    : options_(std::move(options)),
      reactor_(std::move(reactor)),
      gateway_(std::make_unique<etcd::Gateway>(*reactor_, options_)),
      watch_(std::make_unique<NodeWatch>(*reactor_, *gateway_)),
      lease_(std::make_unique<NodeLease>(*reactor_, *gateway_, options_)) {}

Directory::~Directory() {
  // Closing posts the HTTP client's last task, which must be in before the reactor stops.
  std::ignore = block_on<void>([this](const Done<void>& closed) {
    reactor_->post([this, closed] {
      closing_ = true;
      gateway_->close();
      closed({});
    });
  });
  reactor_->stop();
}

// Once the directory is closing, the caller is one of the reactor's own callbacks, and the gateway
// answers `cancelled` on the spot.
void Directory::post(std::function<void()> task) {
  if (closing_) {
    return task();
  }
  reactor_->post(std::move(task));
}

void Directory::watch_nodes(std::function<void(const NodeTable&)> on_change, Done<void> done) {
  post([this, on_change = std::move(on_change), done = std::move(done)] {
    watch_->start(on_change, done);
  });
}

NodeTable Directory::nodes() const {
  return watch_->table();
}

void Directory::join(NodeRecord self, const std::filesystem::path& state_directory,
                     std::function<void(Renewal)> on_renewal, Done<void> done) {
  const auto on_joined = [this, done = std::move(done)](Result<void> joined) {
    if (joined) {
      tidy_dead_nodes();
    }
    done(std::move(joined));
  };
  post([=, this, self = std::move(self), on_renewal = std::move(on_renewal)] {
    lease_->join(self, state_directory, on_renewal, on_joined);
  });
}

// Dead nodes that own nothing are removed, since they would pile up. The others' records are
// encrypted, which a node does itself when it starts, but a dead one may never do.
void Directory::tidy_dead_nodes() {
  gateway_->transact({.then = {etcd::get(node_keys())}}, [this](const Result<etcd::Outcome>& read) {
    if (!read) {
      return;
    }
    for (const auto& [name, node] : to_nodes(*read)) {
      const std::string& id = node.record.id;
      if (!node.alive) {
        gateway_->transact(
            {.when = {etcd::absent({key(layout::alive, id)}),
                      etcd::absent(etcd::with_prefix(layout::owned_by(id)))},
             .then = {etcd::remove(key(layout::about, id)), etcd::remove(key(layout::draining, id)),
                      etcd::remove(key(layout::forgotten, id))}},
            [](const Result<etcd::Outcome>&) {});
        encrypt_while_dead({.node = id});
      }
    }
  });
}

void Directory::leave(const Done<void>& done) {
  post([this, done] { lease_->leave(done); });
}

void Directory::report(NodeLoad load) {
  post([this, load, count = nodes()->size()] { lease_->report(load, count); });
}

Result<void> Directory::check_space() const {
  return gateway_->check_space();
}

void Directory::read_nodes(const Done<NodeTable>& done) {
  post([=, this] {
    gateway_->transact({.then = {etcd::get(node_keys())}}, [done](Result<etcd::Outcome> outcome) {
      done(outcome.map(to_nodes).map(to_table));
    });
  });
}

void Directory::set_draining(const std::string& node, bool draining, const Done<void>& done) {
  post([=, this] {
    const auto mark = key(layout::draining, node);
    gateway_->transact({.when = {etcd::present(key(layout::about, node))},
                        .then = {draining ? etcd::put(mark, "") : etcd::remove(mark)}},
                       [node, done](Result<etcd::Outcome> outcome) {
                         if (outcome && !outcome->succeeded) {
                           done(fail(Errc::not_found, "The cluster has no node '{}'", node));
                         } else {
                           done(outcome.map([](const etcd::Outcome&) {}));
                         }
                       });
  });
}

void Directory::forget(const std::string& node, const Done<std::size_t>& done) {
  post([=, this] {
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
                  "The node {} is alive, or has been silent for less than the takeover time. Drain "
                  "a node that runs; for one that has stopped, try again once it is listed as dead",
                  node));
      }
    };
    gateway_->transact({.when = {etcd::present(about), etcd::absent({key(layout::alive, node)})},
                        .then = {etcd::put(key(layout::forgotten, node), ""),
                                 etcd::get(etcd::with_prefix(layout::owned_by(node)), 1)},
                        .otherwise = {etcd::get({about})}},
                       marked);
  });
}

}  // namespace hutch::cluster
