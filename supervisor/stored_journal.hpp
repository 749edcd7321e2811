#pragma once

#include <memory>
#include <utility>

#include <hutch/actors/context.hpp>
#include <hutch/supervisor/store/session_store.hpp>

namespace hutch {

/// The journal of a runtime with a state directory. Its one thread keeps the writes in order.
class StoredJournal final : public Journal {
 public:
  explicit StoredJournal(std::shared_ptr<SessionStore> store) : store_(std::move(store)) {}

  void save(SessionRecord record, Done<void> done) override {
    writer_.post([store = store_, record = std::move(record), done = std::move(done)] {
      done(store->save(record));
    });
  }

  void erase(std::string uid, Done<void> done) override {
    writer_.post([store = store_, uid = std::move(uid), done = std::move(done)] {
      done(store->erase(uid));
    });
  }

 private:
  std::shared_ptr<SessionStore> store_;
  WorkerPool writer_{"hutch-journal", {.threads = 1}};
};

}  // namespace hutch
