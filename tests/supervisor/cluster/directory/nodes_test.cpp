#include <atomic>
#include <csignal>
#include <ctime>

#include "member.hpp"

namespace hutch::test {
namespace {

using namespace std::chrono_literals;
using cluster::Directory;

std::chrono::nanoseconds uptime() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec};
}

TEST_CASE("the table follows nodes as they join, report, drain and fall silent") {
  const PrivateEtcd etcd;
  Member client{patient(etcd.urls())};
  must(client.watch());
  Member a{patient(etcd.urls(), 2s), "a"};
  Member b{patient(etcd.urls()), "b"};
  REQUIRE(eventually([&] { return client.node("a").alive && client.node("b").alive; }));
  CHECK(client.node("a").record.address == "a:1");

  for (std::uint64_t count = 1; count <= 100; ++count) {
    a.directory().report({.sessions = count});
  }
  CHECK(eventually([&] { return client.node("a").record.load.sessions == 100; }));

  must(begin<void>(client.directory(), &Directory::set_draining, "b", true).get());
  CHECK(eventually([&] { return client.node("b").draining; }));
  CHECK(error_of(begin<void>(client.directory(), &Directory::set_draining, "z", true).get()).code ==
        Errc::not_found);

  b.claim("b", "kept");
  must(b.leave());
  a.end();
  REQUIRE(eventually([&] { return !client.node("a").alive && !client.node("b").alive; }));
  CHECK(uptime() > a.renewals().back().deadline);

  const Member c{patient(etcd.urls()), "c"};
  CHECK(eventually([&] { return client.node("a").record.id.empty(); }));
  const auto table =
      must(begin<cluster::NodeTable>(client.directory(), &Directory::read_nodes).get());
  REQUIRE(table->size() == 2);
  CHECK(table->front().record.id == "b");
}

TEST_CASE("a deadline counts from when the renewal was sent, not from its answer") {
  const PrivateEtcd etcd;
  Member a{patient(etcd.urls(), 6s)};
  etcd.signal(SIGSTOP);
  const auto before = uptime();
  auto joined = a.begin_join({.id = "a"}, a.state());
  // Calls are taken in order, and this one fails without etcd: the join has been sent.
  error_of(a.change(&Directory::claim, "a", new_session("")));
  const auto sent_by = uptime();
  etcd.signal(SIGCONT);
  must(joined.get());
  const auto deadline = a.renewals().at(0).deadline;
  CHECK(deadline >= before + 4s);
  CHECK(deadline <= sent_by + 4s);
}

TEST_CASE("a restart keeps a node alive, and a copy of a live node is refused") {
  const PrivateEtcd etcd;
  Member first{patient(etcd.urls()), "a"};
  const auto session = first.claim("a", "s");
  Member b{patient(etcd.urls()), "b"};
  must(begin<void>(b.directory(), &Directory::set_draining, "a", true).get());
  must(b.watch());
  const auto incarnation = b.node("a").incarnation;

  Member copy{patient(etcd.urls())};
  const Error refusal = error_of(copy.join({.id = "a", .address = "elsewhere:1"}, copy.state()));
  CHECK(refusal.code == Errc::already_exists);
  CHECK_THAT(refusal.message, Catch::Contains("a:1"));
  CHECK(copy.renewals().empty());

  first.end();
  Member second{patient(etcd.urls())};
  must(second.join({.id = "a", .address = "a:2"}, first.state()));
  REQUIRE(eventually([&] { return b.node("a").record.address == "a:2"; }));
  CHECK(b.node("a").incarnation > incarnation);
  CHECK_FALSE(b.node("a").draining);
  CHECK_FALSE(must(b.change(&Directory::take_over, session, "b")).applied);
}

TEST_CASE("a displaced process gets no renewal until its successor has gone, and then a new term") {
  const PrivateEtcd etcd;
  std::atomic<bool> refused = false;
  auto options = patient(etcd.urls(), 3s);
  options.log = [&](const LogRecord& record) {
    refused = refused || record.message.find("is alive at") != std::string_view::npos;
  };
  const Member first{options, "a"};
  Member second{patient(etcd.urls()), "a"};
  REQUIRE(eventually([&] { return refused.load(); }));
  const auto last = first.renewals().back();
  REQUIRE(eventually([&] { return uptime() > last.deadline; }));
  CHECK(first.renewals().back().deadline == last.deadline);

  must(second.leave());
  CHECK(eventually([&] { return first.renewals().back().term == last.term + 1; }));
}

}  // namespace
}  // namespace hutch::test
