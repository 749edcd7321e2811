#include <hutch/actors/session.hpp>
#include <support/checks.hpp>

using namespace hutch;
using namespace hutch::test;

TEST_CASE("a session records each block of pids once, well before it is used") {
  const auto reactor = must(Reactor::start());
  Inbox inbox{[](const MailboxHandle::Job& task) { task(); }, *reactor};
  int changes = 0;
  const auto record = std::make_shared<const SessionRecord>();
  Session session{inbox, nullptr, record, {}, {}, [&](const auto& /*record*/) { ++changes; }};
  for (Pid pid = 1; pid < 2 * pids_per_block - 1000; ++pid) {
    session.note_pid(pid_floor + pid);
  }
  CHECK(session.record().pid_block == 2);
  CHECK(changes == 2);
}
