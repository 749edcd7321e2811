#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/supervisor/cluster/directory/directory.hpp>
#include <hutch/supervisor/cluster/directory/gateway.hpp>

namespace hutch::cluster {

/// The directory's operations on sessions, each change one transaction. For the reactor's thread.
class SessionLedger {
 public:
  SessionLedger(etcd::Gateway& gateway, const std::vector<std::string>& secrets)
      : gateway_(gateway), secrets_(secrets) {}

  void find_session(const std::string& id, const Done<Found>& done);
  void find_uid(const std::string& uid, const Done<Found>& done);
  void list(const SessionQuery& query, const Done<SessionPage>& done);

  void claim(const std::string& node, SessionRecord record, const Done<Swap>& done);
  void update(const SessionEntry& seen, SessionRecord record, const Done<Swap>& done);
  void take_over(const SessionEntry& seen, const std::string& node, const Done<Swap>& done);
  void hand_over(const SessionEntry& seen, std::int64_t incarnation, const std::string& node,
                 const Done<Swap>& done);
  void erase(const SessionEntry& seen, const Done<Swap>& done);

  /// Rewrites the entries of the query's node that need encrypting, for as long as that is dead.
  void encrypt_while_dead(const SessionQuery& query);

 private:
  Result<Found> entry_at(const etcd::Outcome& outcome, std::string_view name) const;
  Result<SessionPage> to_page(const etcd::Outcome& outcome, std::string_view node,
                              const std::string& last_id) const;
  void list_page(const std::string& node, const std::string& after, std::size_t size,
                 const Done<SessionPage>& done);
  void find_key(const std::string& key, const Done<Found>& done);
  void read_page(const std::vector<etcd::Operation>& reads, const std::string& node,
                 const std::string& last_id, const Done<SessionPage>& done);
  void transfer(const SessionEntry& seen, const std::string& node,
                std::vector<etcd::Condition> when, const Done<Swap>& done);
  void bury(const SessionEntry& seen, std::int64_t lease, const Done<Swap>& done);

  /// Adds to `transaction` that `entry` is written, if the session's revision is still its own.
  void swap(etcd::Transaction transaction, SessionEntry entry, std::int64_t tombstone_lease,
            const Done<Swap>& done);

  etcd::Gateway& gateway_;
  const std::vector<std::string>& secrets_;
  /// A minute's tombstones share a lease.
  std::int64_t tombstone_lease_ = 0;
  Deadline tombstone_lease_used_until_{};
};

}  // namespace hutch::cluster
