#include <atomic>
#include <future>

#include <hutch/platform/posix/worker_pool.hpp>
#include <support/checks.hpp>

using namespace hutch;
using namespace hutch::test;

TEST_CASE("a pool runs every job, and no more at once than its size") {
  std::atomic<int> running = 0;
  std::atomic<int> finished = 0;
  std::atomic<bool> overfull = false;
  WorkerPool pool{"test", {.threads = 3}};
  for (int job = 0; job < 500; ++job) {
    pool.post([&] {
      if (++running > 3) {
        overfull = true;
      }
      std::this_thread::yield();
      --running;
      ++finished;
    });
  }
  pool.drain();
  CHECK(finished == 500);
  CHECK_FALSE(overfull);
}

TEST_CASE("a thread stuck in an abandoned job is replaced, up to the bound") {
  std::promise<void> release;
  const auto begun = std::make_shared<std::atomic<int>>(0);
  const auto stuck = [begun, released = release.get_future().share()] {
    ++*begun;
    released.wait();
  };
  WorkerPool pool{"test", {.threads = 1, .stuck_threads = 1}};
  pool.post(stuck).abandon();
  pool.post(stuck).abandon();
  REQUIRE(eventually([&] { return *begun == 2; }));
  pool.post(stuck).abandon();
  pool.drain();
  CHECK(*begun == 2);
  release.set_value();
  CHECK(eventually([&] { return *begun == 3; }));
}

TEST_CASE("a job can destroy its own pool") {
  auto pool = std::make_unique<WorkerPool>("test");
  std::promise<void> posted;
  std::atomic<bool> destroyed = false;
  pool->post([&] {
    posted.get_future().wait();
    pool.reset();
    destroyed = true;
  });
  posted.set_value();
  CHECK(eventually([&] { return destroyed.load(); }));
}

TEST_CASE("threads in slow jobs are replaced, up to the bound") {
  std::promise<void> release;
  std::atomic<int> begun = 0;
  const auto slow = [&begun, released = release.get_future().share()] {
    ++begun;
    released.wait();
  };
  WorkerPool pool{"test", {.threads = 2, .slow_threads = 3, .patience = Duration{8}}};
  for (int job = 0; job < 8; ++job) {
    pool.post(slow);
  }
  CHECK(eventually([&] { return begun == 5; }));
  CHECK_FALSE(eventually([&] { return begun > 5; }, std::chrono::seconds{1}));
  release.set_value();
  pool.drain();
  CHECK(begun == 8);
}
