#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <future>
#include <vector>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/reactor.hpp>
#include <support/checks.hpp>

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;

TEST_CASE("posted tasks run in order, before the reactor stops") {
  auto reactor = must(Reactor::start());
  std::vector<int> order;
  for (int task = 0; task < 3; ++task) {
    reactor->post([&order, task] { order.push_back(task); });
  }
  reactor->stop();
  CHECK(order == std::vector{0, 1, 2});
}

TEST_CASE("timers fire by their deadlines, and a dropped one never does") {
  auto reactor = must(Reactor::start());
  std::vector<int> order;
  std::vector<Reactor::Timer> timers;
  std::promise<void> last;
  reactor->post([&] {
    const auto now = Deadline::clock::now();
    timers.push_back(reactor->at(now + 3ms, [&] { last.set_value(); }));
    timers.push_back(reactor->at(now + 2ms, [&] { order.push_back(2); }));
    timers.push_back(reactor->at(now, [&] { order.push_back(1); }));
    reactor->at(now, [&] { order.push_back(0); }).reset();
  });
  last.get_future().wait();
  CHECK(order == std::vector{1, 2});
}

TEST_CASE("a handler runs when its descriptor is ready, and goes with its watch") {
  auto reactor = must(Reactor::start());
  const Fd event{::eventfd(0, EFD_CLOEXEC)};
  const auto calls = std::make_shared<std::atomic<int>>(0);
  auto watch =
      must(reactor->watch(event.get(), EPOLLIN | EPOLLONESHOT, [calls](auto) { ++*calls; }));
  ::eventfd_write(event.get(), 1);
  CHECK(eventually([&] { return *calls == 1; }));
  watch.modify(EPOLLIN | EPOLLONESHOT);
  CHECK(eventually([&] { return *calls == 2; }));
  watch.reset();
  CHECK(eventually([&] { return calls.use_count() == 1; }));
}
