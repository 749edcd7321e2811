#include <memory>
#include <thread>
#include <vector>

#include <hutch/platform/awaited.hpp>
#include <hutch/platform/keyed_queue.hpp>
#include <hutch/platform/mailbox_handle.hpp>
#include <hutch/platform/task_set.hpp>
#include <support/checks.hpp>

namespace hutch::test {
namespace {

Task<int> doubled(Later<int> number, std::shared_ptr<int> held) {
  co_return 2 * co_await number + *held;
}

}  // namespace

TEST_CASE("a blocking wait ends with the answer, or with a stop") {
  std::jthread answering;
  CHECK(block_on<int>([&](const Done<int>& done) { answering = std::jthread{done, 42}; }) == 42);

  const std::stop_source stop;
  Done<int> late;
  const auto begin = [&](const Done<int>& done) {
    late = done;
    stop.request_stop();
  };
  CHECK_FALSE(block_on<int>(begin, stop.get_token()).has_value());
  late(1);
}

TEST_CASE("a key goes to its callers in order, and other keys do not wait for it") {
  KeyedQueue queue;
  auto first = queue.wait("a", {});
  std::vector<int> order;
  for (int caller = 0; caller < 3; ++caller) {
    queue.enter("a", [&order, caller](const auto& /*turn*/) { order.push_back(caller); });
  }
  CHECK(queue.wait("b", {}) != nullptr);
  CHECK(order.empty());
  CHECK(queue.waiting("a") == 3);
  first.reset();
  CHECK(order == std::vector{0, 1, 2});
  CHECK(queue.taken() == 0);
}

TEST_CASE("a long line of callers who drop their turn at once does not exhaust the stack") {
  KeyedQueue queue;
  auto first = queue.wait("a", {});
  int served = 0;
  for (int caller = 0; caller < 100'000; ++caller) {
    queue.enter("a", [&served](const auto& /*turn*/) { ++served; });
  }
  first.reset();
  CHECK(served == 100'000);
  CHECK(queue.taken() == 0);
}

TEST_CASE("a caller that gives up waiting for a key leaves the queue") {
  KeyedQueue queue;
  auto first = queue.wait("a", {});
  bool got_it = true;
  std::jthread waiter{
      [&](const std::stop_token& stop) { got_it = queue.wait("a", stop) != nullptr; }};
  REQUIRE(eventually([&] { return queue.waiting("a") == 1; }));
  waiter = {};
  CHECK_FALSE(got_it);
  CHECK(queue.waiting("a") == 0);
}

TEST_CASE("a closed mailbox handle takes no job") {
  int runs = 0;
  MailboxHandle handle{[](const MailboxHandle::Job& job) { job(); }};
  CHECK(handle.post([&] { ++runs; }));
  handle.close();
  CHECK_FALSE(handle.post([&] { ++runs; }));
  CHECK(runs == 1);
}

TEST_CASE("a task set frees a task when it ends, and drops the others with itself") {
  const auto held = std::make_shared<int>(0);
  std::vector<int> results;
  std::vector<std::function<void(int)>> setters;
  {
    TaskSet tasks;
    for (int count = 0; count < 2; ++count) {
      Later<int> number;
      setters.push_back(number.setter());
      tasks.add(doubled(std::move(number), held), [&](int value) { results.push_back(value); });
    }
    setters[0](21);
    CHECK(held.use_count() == 2);
  }
  CHECK(held.use_count() == 1);
  setters[1](1);
  CHECK(results == std::vector{42});
}

}  // namespace hutch::test
