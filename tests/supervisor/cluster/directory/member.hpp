#pragma once

#include <etcd/private_etcd.hpp>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <hutch/supervisor/cluster/directory/directory.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

namespace hutch::test {

/// Begins one of the directory's calls, whose last parameter is its callback.
template <class T, class Call, class... Args>
std::future<Result<T>> begin(cluster::Directory& directory, Call call, Args... args) {
  const auto promise = std::make_shared<std::promise<Result<T>>>();
  auto outcome = promise->get_future();
  (directory.*call)(std::move(args)...,
                    [promise](Result<T> result) { promise->set_value(std::move(result)); });
  return outcome;
}

/// Options that a loaded machine does not upset.
inline cluster::DirectoryOptions patient(std::vector<std::string> endpoints,
                                         Duration takeover = std::chrono::seconds{60}) {
  return {.endpoints = std::move(endpoints),
          .takeover_time = takeover,
          .patience = std::chrono::seconds{60},
          .secrets = {"secret"}};
}

inline SessionRecord new_session(std::string id) {
  return {.id = std::move(id), .uid = make_uid()};
}

/// One process's view of the directory, with calls that wait.
class Member {
 public:
  using Directory = cluster::Directory;
  using Found = std::optional<cluster::SessionEntry>;

  explicit Member(cluster::DirectoryOptions options)
      : directory_(must(Directory::open(std::move(options)))) {}

  /// One that has joined.
  Member(cluster::DirectoryOptions options, const std::string& id) : Member(std::move(options)) {
    must(join({.id = id, .address = id + ":1"}, state_.path()));
  }

  Directory& directory() { return *directory_; }
  const std::filesystem::path& state() const { return state_.path(); }

  /// As a crash would, it leaves the lease to run out.
  void end() { directory_.reset(); }

  std::future<Result<void>> begin_join(cluster::NodeRecord self,
                                       const std::filesystem::path& state) {
    const auto note = [this](cluster::Renewal renewal) {
      const std::scoped_lock lock{mutex_};
      renewals_.push_back(renewal);
    };
    return begin<void>(*directory_, &Directory::join, std::move(self), state, note);
  }

  Result<void> join(cluster::NodeRecord self, const std::filesystem::path& state) {
    return begin_join(std::move(self), state).get();
  }

  Result<void> watch() { return begin<void>(*directory_, &Directory::watch_nodes, nullptr).get(); }
  Result<void> leave() { return begin<void>(*directory_, &Directory::leave).get(); }

  Result<Found> find(const std::string& id) {
    return begin<Found>(*directory_, &Directory::find_session, id).get();
  }

  Result<Found> find_uid(const std::string& uid) {
    return begin<Found>(*directory_, &Directory::find_uid, uid).get();
  }

  template <class Call, class... Args>
  Result<cluster::Swap> change(Call call, Args... args) {
    return begin<cluster::Swap>(*directory_, call, std::move(args)...).get();
  }

  /// The entry of a new session, which must be won.
  cluster::SessionEntry claim(const std::string& node, const std::string& id) {
    const auto swap = must(change(&Directory::claim, node, new_session(id)));
    REQUIRE(swap.applied);
    return swap.current.value();
  }

  /// The ids on all the pages.
  std::vector<std::string> list(const std::string& node = {}) {
    std::vector<std::string> ids;
    cluster::SessionQuery query{.node = node};
    do {
      const auto page =
          must(begin<cluster::SessionPage>(*directory_, &Directory::list, query).get());
      for (const auto& entry : page.sessions) {
        ids.push_back(entry.record.id);
      }
      query.after = page.next;
    } while (!query.after.empty());
    return ids;
  }

  /// As the watch has it. The id is empty if there is no such node.
  cluster::NodeEntry node(const std::string& id) const {
    const auto table = directory_->nodes();
    for (const auto& entry : *table) {
      if (entry.record.id == id) {
        return entry;
      }
    }
    return {};
  }

  std::int64_t incarnation(const std::string& id) const {
    const auto table = must(begin<cluster::NodeTable>(*directory_, &Directory::read_nodes).get());
    for (const auto& entry : *table) {
      if (entry.record.id == id) {
        return entry.incarnation;
      }
    }
    return 0;
  }

  std::vector<cluster::Renewal> renewals() const {
    const std::scoped_lock lock{mutex_};
    return renewals_;
  }

  /// Waits for renewals of which one was surely sent after this call.
  bool renews() const {
    return eventually([&, count = renewals().size()] { return renewals().size() >= count + 2; });
  }

 private:
  TemporaryDirectory state_;
  mutable std::mutex mutex_;
  std::vector<cluster::Renewal> renewals_;
  std::unique_ptr<Directory> directory_;
};

}  // namespace hutch::test
