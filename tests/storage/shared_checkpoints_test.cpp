#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/checkpoint_store.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>

namespace hutch::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// One of the runtimes that share a checkpoint directory.
class Sharer {
 public:
  explicit Sharer(const fs::path& shared, const fs::path& state = {})
      : services_(must(Services::open({.state_directory = state, .checkpoint_directory = shared}))),
        store_(&services_->checkpoints()) {}

  CheckpointStore* operator->() const { return store_; }

  Result<CheckpointInfo> save(const CheckpointInfo& info, const std::string& content = "") const {
    return store_->create(info, [&](const fs::path& tree) {
      return storage::write_small_file(tree / "file", content, false);
    });
  }

  Names names() const {
    Names all;
    for (const CheckpointInfo& info : must(store_->list())) {
      all.push_back(info.name);
    }
    return all;
  }

  std::string pick(std::uint64_t epoch) const {
    return must(store_->newest_for_takeover("uid", epoch)).value_or(CheckpointInfo{}).name;
  }

 private:
  std::shared_ptr<Services> services_;
  CheckpointStore* store_;
};

struct Shared {
  TemporaryDirectory base;
  const fs::path directory = base / "shared";
  Sharer one{directory};
  Sharer two{directory};

  int trees_on_disk() const {
    return std::stoi(host_shell(directory, "find . -name file | wc -l"));
  }
};

std::string content_of(const std::shared_ptr<const HeldCheckpoint>& held) {
  return storage::read_small_file(held->directory / "file").value_or("unreadable");
}

TEST_CASE_METHOD(Shared, "runtimes that share a directory see each other's checkpoints at once") {
  CHECK(two.names().empty());
  const Names odd{"z", "../..", "a/b\n\xff", std::string(256, 'x')};
  for (const std::string& name : odd) {
    must(one.save({.name = name, .uid = name, .epoch = 3, .superseded = true}, name));
  }
  CHECK(two.names() == odd);
  const auto held = must(two->hold(odd[1]));
  CHECK(content_of(held) == odd[1]);
  CHECK(held->info.epoch == 3);
  CHECK(held->info.superseded);
  CHECK(error_of(two.save({.name = "z"})).code == Errc::already_exists);
  must(two->remove("z"));
  CHECK(error_of(one->info("z")).code == Errc::not_found);
  CHECK(error_of(one->remove("z")).code == Errc::not_found);
}

TEST_CASE_METHOD(Shared, "a checkpoint that one runtime removes stays whole while another reads") {
  must(one.save({.name = "name"}, "old"));
  auto held = must(two->hold("name"));
  must(one->remove("name"));
  must(one.save({.name = "name"}, "new"));
  CHECK(content_of(held) == "old");
  held.reset();
  CHECK(trees_on_disk() == 1);
  CHECK(content_of(must(two->hold("name"))) == "new");
}

TEST_CASE_METHOD(Shared, "of two runtimes that save under one name, the first to finish has it") {
  const auto slow = one->create({.name = "name"}, [&](const fs::path& tree) {
    CHECK(two.names().empty());
    must(two.save({.name = "name"}, "quick"));
    return storage::write_small_file(tree / "file", "slow", false);
  });
  CHECK(error_of(slow).code == Errc::already_exists);
  CHECK(content_of(must(one->hold("name"))) == "quick");
  CHECK(trees_on_disk() == 1);
}

TEST_CASE_METHOD(Shared, "racing saves, reads and removals never show a part of a checkpoint") {
  std::atomic<int> faults = 0;
  std::atomic<int> reads = 0;
  const auto expect = [&](const auto& result, Errc allowed) {
    faults += result || result.error().code == allowed ? 0 : 1;
  };
  const auto work = [&](const Sharer* sharer) {
    for (int round = 0; round < 10; ++round) {
      expect(sharer->save({.name = "name"}, "whole"), Errc::already_exists);
      const auto held = (*sharer)->hold("name");
      expect(held, Errc::not_found);
      expect((*sharer)->remove("name"), Errc::not_found);
      if (held) {
        ++(content_of(*held) == "whole" ? reads : faults);
      }
    }
  };
  {
    const std::jthread first{work, &one};
    const std::jthread second{work, &two};
    const std::jthread third{work, &two};
  }
  CHECK(faults == 0);
  CHECK(reads > 0);
  CHECK(one.names().empty());
}

TEST_CASE_METHOD(Shared, "what a killed writer left is cleared, and a slow writer's work is not") {
  must(one.save({.name = "kept"}));
  const pid_t child = ::fork();
  if (child == 0) {
    std::ignore = one->create({.name = "killed"}, [](const fs::path& tree) {
      auto written = storage::write_small_file(tree / "file", "half", false);
      ::raise(SIGKILL);
      return written;
    });
    ::_exit(1);
  }
  REQUIRE(::waitpid(child, nullptr, 0) == child);
  must(one->create({.name = "slow"}, [&](const fs::path& tree) {
    must(storage::write_small_file(tree / "file", "slow", false));
    CHECK(trees_on_disk() == 3);
    host_shell(directory, "touch -d '2 hours ago' by-sandbox/*/*");
    must(two.save({.name = "killed"}));
    return Result<void>{};
  }));
  CHECK(trees_on_disk() == 3);
  CHECK(two.names() == Names{"kept", "slow", "killed"});
  CHECK(content_of(must(two->hold("slow"))) == "slow");
}

TEST_CASE_METHOD(Shared, "a damaged shared checkpoint is passed over, and can be removed") {
  must(one.save({.name = "good", .uid = "uid", .epoch = 1}));
  must(one.save({.name = "damaged", .uid = "uid", .epoch = 1}));
  base.write(must(one->hold("damaged"))->directory.parent_path() / "info", "garbage");
  CHECK(two.names() == Names{"good"});
  CHECK(two.pick(2) == "good");
  CHECK(trees_on_disk() == 2);
  must(two->remove("damaged"));
  CHECK(trees_on_disk() == 1);
}

TEST_CASE_METHOD(Shared,
                 "a takeover picks the sandbox's newest checkpoint that is not superseded") {
  const Time now = Time::clock::now();
  must(one.save({.name = "first", .uid = "uid", .created_at = now, .epoch = 1}));
  must(two.save(
      {.name = "older", .uid = "uid", .created_at = now - std::chrono::hours{2}, .epoch = 2}));
  must(two.save(
      {.name = "newest", .uid = "uid", .created_at = now - std::chrono::hours{1}, .epoch = 2}));
  must(two.save({.name = "superseded", .uid = "uid", .epoch = 2, .superseded = true}));
  must(two.save({.name = "imported", .uid = "uid"}));
  must(two.save({.name = "another's", .uid = "other", .epoch = 2}));
  CHECK(one.pick(3) == "newest");
  must(one->remove("newest"));
  CHECK(two.pick(4) == "older");
}

TEST_CASE_METHOD(Shared, "no takeover picks what a former owner saved after it was replaced") {
  const std::string before = GENERATE("", "before");
  if (!before.empty()) {
    must(one.save({.name = before, .uid = "uid", .epoch = 1}));
  }
  must(one->create({.name = "during", .uid = "uid", .epoch = 1}, [&](const fs::path& /*tree*/) {
    CHECK(two.pick(2) == before);
    return Result<void>{};
  }));
  CHECK(must(one.save({.name = "after", .uid = "uid", .epoch = 1})).superseded);
  CHECK(two.pick(2) == before);
  CHECK(one.pick(3) == before);
  must(one.save({.name = "current", .uid = "uid", .epoch = 3}));
  CHECK(two.pick(4) == "current");
}

TEST_CASE_METHOD(Shared, "a runtime that begins to share keeps the checkpoints that it had") {
  {
    const Sharer alone{{}, base / "state"};
    must(alone.save({.name = "own", .uid = "uid", .epoch = 1}, "mine"));
    CHECK(alone.pick(2).empty());
  }
  const Sharer joined{directory, base / "state"};
  must(joined.save({.name = "shared"}));
  CHECK(joined.names() == Names{"own", "shared"});
  CHECK(one.names() == Names{"shared"});
  CHECK(content_of(must(joined->hold("own"))) == "mine");
  CHECK(error_of(joined.save({.name = "own"})).code == Errc::already_exists);
}

TEST_CASE_METHOD(Shared, "a checkpoint directory of a newer format is refused") {
  base.write("shared/hutch.checkpoints", "hutch-checkpoints 2\n");
  const Error error = error_of(Services::open({.checkpoint_directory = directory}));
  CHECK(error.code == Errc::invalid_config);
  CHECK_THAT(error.message, Catch::Contains("upgrade Hutch"));
}

}  // namespace
}  // namespace hutch::test
