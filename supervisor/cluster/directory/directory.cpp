#include <unistd.h>

#include <atomic>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/awaited.hpp>
#include <hutch/supervisor/cluster/directory/directory.hpp>
#include <hutch/supervisor/cluster/directory/gateway.hpp>
#include <hutch/supervisor/cluster/directory/node_lease.hpp>
#include <hutch/supervisor/cluster/directory/node_watch.hpp>
#include <hutch/supervisor/cluster/directory/sessions.hpp>

namespace hutch::cluster {
namespace {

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

/// The reactor is the directory's own, so that no sandbox's output can hold up a renewal.
struct Directory::Parts {
  Parts(DirectoryOptions given, std::unique_ptr<Reactor> started)
      : options(std::move(given)), reactor(std::move(started)) {}

  /// Calls a part's member on the reactor. Once that is closing, the caller is one of its
  /// callbacks, and the gateway answers `cancelled` on the spot.
  template <class Part, class Member, class... Args>
  void run(Part& part, Member member, Args... args) {
    auto task = [&part, member, ... args = std::move(args)] { (part.*member)(args...); };
    if (closing) {
      task();
    } else {
      reactor->post(std::move(task));
    }
  }

  /// Each node encrypts its own records when it starts, which a dead one may never do.
  void encrypt_for_dead_nodes() {
    nodes.read([this](const Result<NodeTable>& table) {
      if (!table) {
        return;
      }
      for (const NodeEntry& node : **table) {
        if (!node.alive) {
          sessions.encrypt_while_dead({.node = node.record.id});
        }
      }
    });
  }

  DirectoryOptions options;
  std::unique_ptr<Reactor> reactor;
  std::atomic<bool> closing = false;
  etcd::Gateway gateway{*reactor, options};
  NodeWatch nodes{*reactor, gateway};
  NodeLease lease{*reactor, gateway, options};
  SessionLedger sessions{gateway, options.secrets};
};

Result<std::unique_ptr<Directory>> Directory::open(DirectoryOptions options) {
  for (std::string& url : options.endpoints) {
    if (url.ends_with('/')) {
      url.pop_back();
    }
  }
  HUTCH_TRY(check(options));
  HUTCH_LET(reactor, Reactor::start());
  return std::unique_ptr<Directory>{
      new Directory{std::make_unique<Parts>(std::move(options), std::move(reactor))}};
}

Directory::Directory(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Directory::~Directory() {
  // Closing posts the HTTP client's last task, which must be in before the reactor stops.
  std::ignore = block_on<void>([this](const Done<void>& closed) {
    parts_->reactor->post([this, closed] {
      parts_->closing = true;
      parts_->gateway.close();
      closed({});
    });
  });
  parts_->reactor->stop();
}

void Directory::watch_nodes(std::function<void(const NodeTable&)> on_change, Done<void> done) {
  parts_->run(parts_->nodes, &NodeWatch::start, std::move(on_change), std::move(done));
}

NodeTable Directory::nodes() const {
  return parts_->nodes.table();
}

void Directory::read_nodes(Done<NodeTable> done) {
  parts_->run(parts_->nodes, &NodeWatch::read, std::move(done));
}

void Directory::join(NodeRecord self, const std::filesystem::path& state_directory,
                     std::function<void(Renewal)> on_renewal, Done<void> done) {
  parts_->run(parts_->lease, &NodeLease::join, std::move(self), state_directory,
              std::move(on_renewal),
              Done<void>{[&parts = *parts_, done = std::move(done)](Result<void> joined) {
                if (joined) {
                  parts.nodes.forget_the_departed();
                  parts.encrypt_for_dead_nodes();
                }
                done(std::move(joined));
              }});
}

void Directory::leave(Done<void> done) {
  parts_->run(parts_->lease, &NodeLease::leave, std::move(done));
}

void Directory::report(NodeLoad load) {
  parts_->run(parts_->lease, &NodeLease::report, load, nodes()->size());
}

void Directory::set_draining(std::string node, bool draining, Done<void> done) {
  parts_->run(parts_->nodes, &NodeWatch::set_draining, std::move(node), draining, std::move(done));
}

void Directory::forget(std::string node, Done<std::size_t> done) {
  parts_->run(parts_->nodes, &NodeWatch::forget, std::move(node), std::move(done));
}

Result<void> Directory::check_space() const {
  return parts_->gateway.check_space();
}

void Directory::find_session(std::string id, Done<std::optional<SessionEntry>> done) {
  parts_->run(parts_->sessions, &SessionLedger::find_session, std::move(id), std::move(done));
}

void Directory::find_uid(std::string uid, Done<std::optional<SessionEntry>> done) {
  parts_->run(parts_->sessions, &SessionLedger::find_uid, std::move(uid), std::move(done));
}

void Directory::list(SessionQuery query, Done<SessionPage> done) {
  parts_->run(parts_->sessions, &SessionLedger::list, std::move(query), std::move(done));
}

void Directory::claim(std::string node, SessionRecord record, Done<Swap> done) {
  parts_->run(parts_->sessions, &SessionLedger::claim, std::move(node), std::move(record),
              std::move(done));
}

void Directory::update(SessionEntry seen, SessionRecord record, Done<Swap> done) {
  parts_->run(parts_->sessions, &SessionLedger::update, std::move(seen), std::move(record),
              std::move(done));
}

void Directory::take_over(SessionEntry seen, std::string node, Done<Swap> done) {
  parts_->run(parts_->sessions, &SessionLedger::take_over, std::move(seen), std::move(node),
              std::move(done));
}

void Directory::hand_over(SessionEntry seen, std::int64_t incarnation, std::string node,
                          Done<Swap> done) {
  parts_->run(parts_->sessions, &SessionLedger::hand_over, std::move(seen), incarnation,
              std::move(node), std::move(done));
}

void Directory::erase(SessionEntry seen, Done<Swap> done) {
  parts_->run(parts_->sessions, &SessionLedger::erase, std::move(seen), std::move(done));
}

}  // namespace hutch::cluster
