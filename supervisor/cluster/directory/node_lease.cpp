#include <sys/stat.h>

#include <algorithm>
#include <ctime>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/supervisor/cluster/directory/node_lease.hpp>

namespace hutch::cluster {
namespace {

using layout::key;
using std::chrono::nanoseconds;

constexpr Duration report_interval_per_node{50};

/// Unlike the steady clock, this one runs while the machine sleeps, as etcd's does elsewhere.
nanoseconds since_boot() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds{now.tv_sec} + nanoseconds{now.tv_nsec};
}

/// Identifies a state directory on this machine until it reboots. The directory is locked while in
/// use, so an earlier process with the same identity has ended.
std::string place_of(const std::filesystem::path& directory) {
  const auto boot = read_kernel_file("/proc/sys/kernel/random/boot_id");
  struct stat status {};
  if (!boot || ::stat(directory.c_str(), &status) != 0) {
    return make_uid();
  }
  return fmt::format("{} {} {}", status.st_dev, status.st_ino, *boot);
}

std::string lease_body(std::int64_t lease) {
  return fmt::format(R"({{"ID":"{}"}})", lease);
}

std::int64_t raft_term_of(const JsonReader& reply) {
  return etcd::read_number(reply.object("header"), "raft_term");
}

void ignore(const Result<void>& /*outcome*/) {}

}  // namespace

void NodeLease::join(NodeRecord self, const std::filesystem::path& state_directory,
                     std::function<void(Renewal)> on_renewal, const Done<void>& done) {
  if (self.id.empty() || self.id.find('/') != std::string::npos) {
    done(fail(Errc::invalid_argument, "'{}' cannot be a node's id", self.id));
    return;
  }
  holder_ = {.address = self.address, .place = place_of(state_directory), .run = make_uid()};
  self_ = std::move(self);
  on_renewal_ = std::move(on_renewal);
  acquire(done);
}

void NodeLease::leave(const Done<void>& done) {
  left_ = true;
  next_renewal_.reset();
  revoke(std::exchange(lease_, 0), done);
}

void NodeLease::acquire(const Done<void>& done) {
  gateway_.grant(std::chrono::ceil<std::chrono::seconds>(options_.takeover_time),
                 [this, done, asked_at = since_boot()](Result<std::int64_t> lease) {
                   if (lease) {
                     occupy({.lease = *lease, .asked_at = asked_at}, {}, done);
                   } else {
                     done(Failure{lease.error()});
                   }
                 });
}

// A restart moves the key to its own lease in one step, so that the node is never seen dead.
void NodeLease::occupy(Grant grant, const etcd::Pair& replaced, const Done<void>& done) {
  const auto alive = key(layout::alive, self_.id);
  etcd::Transaction transaction{
      .when = {etcd::last_changed_at(alive, replaced.revision)},
      .then = {etcd::put(key(layout::about, self_.id), layout::encode(self_)),
               etcd::put(alive, layout::encode(holder_), grant.lease),
               etcd::remove(key(layout::forgotten, self_.id))},
      .otherwise = {etcd::get({alive})}};
  if (renewal_.term == 0) {
    transaction.then.push_back(etcd::remove(key(layout::draining, self_.id)));
  }
  published_ = self_.load;
  gateway_.transact(transaction, [=, this](Result<etcd::Outcome> outcome) {
    if (!outcome) {
      done(Failure{outcome.error()});
      return;
    }
    const etcd::Pair* occupant = outcome->find(alive);
    if (outcome->succeeded || (occupant != nullptr && occupant->lease == grant.lease)) {
      revoke(replaced.lease, ignore);
      begin_term(grant);
      done({});
    } else if (occupant == nullptr) {
      occupy(grant, {}, done);
    } else if (auto allowed = may_replace(*occupant)) {
      occupy(grant, *occupant, done);
    } else {
      revoke(grant.lease, ignore);
      done(std::move(allowed));
    }
  });
}

Result<void> NodeLease::may_replace(const etcd::Pair& occupant) const {
  HUTCH_LET(other, layout::decode_holder(occupant.value));
  // Once we have run, any other holder came after us, and is not ours to replace.
  const bool ended =
      renewal_.term == 0 && (other.place == holder_.place || other.address == holder_.address);
  if (ended || other.run == holder_.run) {
    return {};
  }
  return fail(Errc::already_exists,
              "The node {} is alive at {}. Give each node a state directory of its own, never a "
              "copy; if this one has moved, start it again after the takeover time",
              self_.id, other.address);
}

void NodeLease::begin_term(Grant grant) {
  if (left_) {
    revoke(grant.lease, ignore);
    return;
  }
  lease_ = grant.lease;
  ++renewal_.term;
  extend(grant.asked_at);
  publish_load();
}

void NodeLease::reacquire() {
  acquire([this](const Result<void>& outcome) {
    if (!outcome && !left_ && outcome.error().code != Errc::cancelled) {
      warn_once("This node cannot rejoin the cluster: " + outcome.error().message);
      // After a long outage, the nodes that are back first may take the sessions of those that lag.
      next_renewal_ = reactor_.after(options_.takeover_time / 48, [this] { reacquire(); });
    }
  });
}

void NodeLease::revoke(std::int64_t lease, const Done<void>& done) {
  if (lease == 0) {
    done({});
    return;
  }
  gateway_.call("lease/revoke", lease_body(lease), [done](const Result<JsonReader>& reply) {
    const bool gone = reply || reply.error().code == Errc::not_found;
    done(gone ? Result<void>{} : Failure{reply.error()});
  });
}

// An outage of half the takeover time may leave only a twelfth of it before the deadline. So an
// attempt that hangs is not waited for: the next goes out beside it, to the next member.
void NodeLease::renew() {
  const Duration takeover = options_.takeover_time;
  next_renewal_ = reactor_.after(takeover / 48, [this] { renew(); });
  const auto on_reply = [this, lease = lease_,
                         asked_at = since_boot()](const Result<JsonReader>& reply) {
    if (!is_current_answer(lease, reply)) {
      return;
    }
    if (etcd::read_number(*reply, "TTL") > 0) {
      confirm(raft_term_of(*reply), asked_at);
    } else {
      on_lease_lost();
    }
  };
  gateway_.call_once("lease/keepalive", lease_body(lease_), unanswered_++, takeover / 3, on_reply);
}

// A leader answers a keepalive without asking the other members. Before etcd 3.4.31, one whose disk
// has stalled goes on doing so after it has been deposed, while the lease runs out at its
// successor. A linearizable read needs a majority. If it ends in the same Raft term as the
// keepalive, there was no election in between, so the true leader renewed the lease.
void NodeLease::confirm(std::int64_t raft_term, nanoseconds asked_at) {
  const auto on_read = [this, lease = lease_, raft_term,
                        asked_at](const Result<JsonReader>& reply) {
    if (!is_current_answer(lease, reply)) {
      return;
    }
    const auto pairs = reply->objects("kvs");
    if (pairs.empty() || etcd::read_pair(pairs.front()).lease != lease) {
      on_lease_lost();
    } else if (raft_term_of(*reply) == raft_term) {
      extend(asked_at);
      gateway_.poll_space();
    }
  };
  gateway_.call_once("kv/range",
                     fmt::format("{{{}}}", etcd::to_members({key(layout::alive, self_.id)})), 0,
                     options_.takeover_time / 3, on_read);
}

// Whether etcd answered, about the lease that the node still has. A failure is logged.
bool NodeLease::is_current_answer(std::int64_t lease, const Result<JsonReader>& reply) {
  if (lease == lease_ && !reply && reply.error().code != Errc::cancelled) {
    warn_once("This node cannot renew its lease: " + reply.error().message);
  }
  return lease == lease_ && reply.has_value();
}

void NodeLease::on_lease_lost() {
  log(LogLevel::warning, "This node's lease ran out; its sessions may have moved");
  lease_ = 0;
  warned_ = false;
  next_renewal_.reset();
  reacquire();
}

void NodeLease::extend(nanoseconds asked_at) {
  const Duration takeover = options_.takeover_time;
  const nanoseconds deadline = asked_at + 2 * takeover / 3;
  if (deadline <= renewal_.deadline) {
    return;  // A later attempt was answered first.
  }
  renewal_.deadline = deadline;
  unanswered_ = 0;
  const auto wait = std::chrono::ceil<Duration>(asked_at + takeover / 12 - since_boot());
  next_renewal_ = reactor_.after(std::max(wait, Duration::zero()), [this] { renew(); });
  if (std::exchange(warned_, false)) {
    log(LogLevel::info, "This node holds its lease again");
  }
  on_renewal_(renewal_);
}

void NodeLease::report(NodeLoad load, std::size_t nodes) {
  self_.load = load;
  report_interval_ = report_interval_per_node * static_cast<int>(std::max<std::size_t>(nodes, 2));
  publish_load();
}

void NodeLease::publish_load() {
  if (publishing_ || lease_ == 0 || self_.load == published_) {
    return;
  }
  publishing_ = true;
  gateway_.transact({.when = {etcd::leased_by(key(layout::alive, self_.id), lease_)},
                     .then = {etcd::put(key(layout::about, self_.id), layout::encode(self_))}},
                    [this, load = self_.load](const Result<etcd::Outcome>& outcome) {
                      published_ = outcome ? std::optional{load} : std::nullopt;
                      next_report_ = reactor_.after(report_interval_, [this] {
                        publishing_ = false;
                        publish_load();
                      });
                    });
}

// Logs only the first failure since the lease was last renewed or lost.
void NodeLease::warn_once(const std::string& message) {
  if (!std::exchange(warned_, true)) {
    log(LogLevel::warning, message);
  }
}

void NodeLease::log(LogLevel level, std::string_view message) const {
  if (options_.log) {
    std::ignore = guarded("The log sink", [&] {
      options_.log({.level = level, .message = message});
      return Result<void>{};
    });
  }
}

}  // namespace hutch::cluster
