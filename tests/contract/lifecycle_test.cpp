#include "subject.hpp"

namespace hutch::test {
namespace {

TEST_CASE_METHOD(Contract, "the first start creates, and later ones connect", "[lifecycle]") {
  CHECK(must(box.status()) == Status::pending);
  CHECK(must(box.start()).outcome == StartOutcome::created);
  CHECK(must(box.status()) == Status::running);
  CHECK(must(box.start()).outcome == StartOutcome::connected);

  must(box.stop());
  must(box.stop());
  CHECK(must(box.status()) == Status::stopped);
  const auto again = must(box.start());
  CHECK(again.outcome == StartOutcome::connected);
  CHECK_FALSE(again.replaced);
}

TEST_CASE_METHOD(Contract, "a destroyed sandbox stays so, and its session gets a new one",
                 "[lifecycle]") {
  must(box.start());
  must(box.destroy());
  must(box.destroy());
  CHECK(error_of(box.start()).code == Errc::destroyed);
  CHECK(error_of(box.stop()).code == Errc::destroyed);

  const auto next = must(runtime.sandbox("contract"));
  CHECK(next.uid() != box.uid());
  CHECK(must(next.start()).outcome == StartOutcome::created);
}

TEST_CASE_METHOD(Contract, "a sandbox that never started can be stopped and destroyed",
                 "[lifecycle]") {
  must(box.stop());
  CHECK(must(box.status()) == Status::stopped);
  must(box.destroy());
  CHECK(must(box.status()) == Status::destroyed);
}

TEST_CASE_METHOD(Contract, "any text is a session id", "[lifecycle]") {
  for (const auto& id :
       std::vector<std::string>{"../x", "a/b", "名前", "-", std::string(256, 'x')}) {
    INFO(id);
    const auto named = must(runtime.sandbox(id));
    CHECK(must(named.start()).outcome == StartOutcome::created);
    must(named.stop());
    CHECK(must(named.start()).outcome == StartOutcome::connected);
    must(named.destroy());
  }
}

TEST_CASE_METHOD(Contract, "two runtimes never take each other's sandboxes", "[lifecycle]") {
  must(box.start());
  const Contract other;
  CHECK(must(other.box.start()).outcome == StartOutcome::created);
  must(other.box.destroy());
  must(box.stop());
  CHECK(must(box.start()).outcome == StartOutcome::connected);
}

TEST_CASE_METHOD(Contract, "information and instructions start nothing", "[lifecycle]") {
  const auto info = must(box.info());
  CHECK(info.session == "contract");
  CHECK_FALSE(info.provider.empty());
  CHECK_FALSE(must(box.instructions()).empty());
  CHECK(must(box.status()) == Status::pending);
}

TEST_CASE_METHOD(Contract, "stop keeps the files and destroy removes them",
                 "[lifecycle][commands][unix]") {
  output_of("echo kept >note");
  must(box.stop());
  CHECK(output_of("cat note") == "kept\n");
  must(box.destroy());
  CHECK(output_of(must(runtime.sandbox("contract")), "test -e note || echo gone") == "gone\n");
}

TEST_CASE_METHOD(Contract, "stop and destroy end a running command as killed",
                 "[lifecycle][commands][unix]") {
  auto running = box.exec_async({.shell = "touch up; sleep 100"});
  output_of("until test -e up; do sleep 0.01; done");
  must(GENERATE(true, false) ? box.stop() : box.destroy());
  const auto result = must(running.get());
  CHECK(result.ending == Ending::killed);
  CHECK(result.exit_code == 137);
}

TEST_CASE_METHOD(Contract, "stop ends background processes", "[lifecycle][commands][unix]") {
  output_of(
      "setsid sh -c 'while :; do touch beat; sleep 0.01; done' & "
      "until test -e beat; do sleep 0.01; done");
  must(box.stop());
  CHECK(output_of("rm beat; sleep 0.1; test -e beat || echo still") == "still\n");
}

TEST_CASE_METHOD(Contract, "a sandbox outlives the thread that started it",
                 "[lifecycle][commands][unix]") {
  Result<ExecResult> first = Failure{Error{}};
  std::thread{[&] { first = box.exec({.shell = "sleep 100 & echo $! >pid"}); }}.join();
  REQUIRE(must(first).ok());
  CHECK(output_of("kill -0 $(cat pid) && echo alive") == "alive\n");
}

TEST_CASE_METHOD(Contract, "a clone has the configuration and none of the files",
                 "[lifecycle][commands][unix]") {
  output_of("touch original");
  const auto copy = must(box.clone());
  CHECK(must(copy.status()) == Status::pending);
  CHECK(must(copy.info()).provider == must(box.info()).provider);
  CHECK(output_of(copy, "test -e original || echo fresh") == "fresh\n");
}

}  // namespace
}  // namespace hutch::test
