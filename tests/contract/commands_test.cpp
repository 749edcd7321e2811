#include <cstdlib>

#include "subject.hpp"

namespace hutch::test {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

TEST_CASE_METHOD(Contract, "a command gives its streams and its code", "[commands][unix]") {
  const auto run = must(box.exec({.shell = "echo out; echo err >&2; exit 7"}));
  CHECK(run.out == "out\n");
  CHECK(run.err == "err\n");
  CHECK(run.exit_code == 7);
  CHECK(run.ending == Ending::exited);
}

TEST_CASE_METHOD(Contract, "argv reaches the program as given", "[commands][unix]") {
  const auto run =
      must(box.exec({.argv = {"printf", "[%s]", "$HOME", "a b", "", "*", "'\";\n", "名前"}}));
  CHECK(run.out == "[$HOME][a b][][*]['\";\n][名前]");
}

TEST_CASE_METHOD(Contract, "a missing program is 127, and one that cannot run 126",
                 "[commands][unix]") {
  output_of("echo true >plain");
  for (const char* name : {"no-such-program", "./no-such-program"}) {
    const auto missing = must(box.exec({.argv = {name}}));
    CHECK(missing.exit_code == 127);
    CHECK_THAT(missing.err, Contains("no-such-program"));
  }
  CHECK(must(box.exec({.argv = {"./plain"}})).exit_code == 126);
  CHECK(must(box.exec({.argv = {"/"}})).exit_code == 126);
}

TEST_CASE_METHOD(Contract, "a program is looked for on the command's own PATH",
                 "[commands][unix]") {
  auto here = output_of("mkdir b; printf '#!/bin/sh\\necho mine' >b/tool; chmod +x b/tool; pwd");
  here.pop_back();
  const Env env{{"PATH", "/nowhere:" + here + "/b:/usr/bin:/bin"}};
  CHECK(must(box.exec({.argv = {"tool"}, .env = env})).out == "mine\n");
}

TEST_CASE_METHOD(Contract, "a signal ends a command with 128 + n", "[commands][unix]") {
  const auto run = must(box.exec({.shell = "kill -USR1 $$"}));
  CHECK(run.ending == Ending::signaled);
  CHECK(run.exit_code == 138);
  CHECK(must(box.exec({.shell = "exit 138"})).ending == Ending::exited);
}

TEST_CASE_METHOD(Contract, "NUL, invalid UTF-8 and a split character survive", "[commands][unix]") {
  const std::string expected{"\0\xff\xfe\xe5\x90\x8d", 6};
  std::string streamed;
  const auto run =
      must(box.exec({.shell = R"(printf '\000\377\376\345'; sleep 0.05; printf '\220\215')"},
                    {.on_stdout = [&](std::string_view bytes) { streamed += bytes; }}));
  CHECK(run.out == expected);
  CHECK(streamed == expected);
}

TEST_CASE_METHOD(Contract, "the newest output is retained, and a callback gets all of it",
                 "[commands][unix]") {
  std::string expected;
  for (int line = 1; line <= 300'000; ++line) {
    expected += std::to_string(line) + '\n';
  }
  std::string streamed;
  const auto run = must(box.exec(
      {.shell = "seq 300000"}, {.on_stdout = [&](std::string_view bytes) { streamed += bytes; }}));
  CHECK((streamed == expected));
  CHECK(run.out_dropped == expected.size() - (1 << 20));
  CHECK((run.out == expected.substr(expected.size() - (1 << 20))));
}

TEST_CASE_METHOD(Contract, "a command that fills both pipes does not deadlock",
                 "[commands][unix]") {
  const auto run = must(box.exec(
      {.shell = "head -c 3000000 /dev/zero >&2 & head -c 3000000 /dev/zero; wait", .retain = 10}));
  CHECK(run.ok());
  CHECK(run.out.size() + run.out_dropped == 3'000'000);
  CHECK(run.err.size() + run.err_dropped == 3'000'000);
}

TEST_CASE_METHOD(Contract, "a command can open its streams by name", "[commands][unix]") {
  const auto run = must(
      box.exec({.shell = "cat /dev/stdin >/dev/stdout; echo err >/dev/stderr", .input = "in"}));
  CHECK(run.out == "in");
  CHECK(run.err == "err\n");
}

TEST_CASE_METHOD(Contract, "stdin is at its end unless it is given", "[commands][unix]") {
  const auto empty = must(box.exec({.argv = {"cat"}}));
  CHECK(empty.ok());
  CHECK(empty.out.empty());

  std::string input(900'000, '\0');
  for (std::size_t at = 0; at < input.size(); ++at) {
    input[at] = static_cast<char>(at % 251);
  }
  CHECK((must(box.exec({.argv = {"cat"}, .input = input})).out == input));
}

TEST_CASE_METHOD(Contract, "an open or unread stdin delays nothing", "[commands][unix]") {
  CHECK(must(box.exec({.argv = {"true"}, .open_stdin = true})).ok());
  CHECK(must(box.exec({.argv = {"true"}, .input = std::string(2'000'000, 'x')})).ok());
  CHECK(must(box.exec({.shell = "exec <&-; sleep 0.05", .input = std::string(500'000, 'x')})).ok());
}

TEST_CASE_METHOD(Contract, "a background child does not hold up the result", "[commands][unix]") {
  const auto run = must(box.exec({.shell = "sleep 100 & echo $! >pid; echo hi"}));
  CHECK(run.ok());
  CHECK(run.out == "hi\n");
  CHECK(output_of("kill -0 $(cat pid) && echo alive") == "alive\n");
}

TEST_CASE_METHOD(Contract, "a background child is unharmed by writing later", "[commands][unix]") {
  output_of(
      "(until test -e go; do sleep 0.01; done; "
      "head -c 2000000 /dev/zero && head -c 2000000 /dev/zero >&2; echo $? >status) &");
  CHECK(output_of("touch go; until test -s status; do sleep 0.01; done; cat status") == "0\n");
}

TEST_CASE_METHOD(Contract, "a background child that never stops writing holds up nothing",
                 "[commands][unix]") {
  CHECK(must(box.exec({.shell = "yes & echo $! >pid", .retain = 16})).ok());
  output_of("kill $(cat pid)");
}

TEST_CASE_METHOD(Contract, "a timed-out command keeps what it had printed", "[commands][unix]") {
  must(box.start());
  // The limit grows until the shell has had time to print, however slow the machine.
  ExecResult run;
  for (Duration limit = 100ms; run.out.empty() && limit < 30s; limit *= 3) {
    run = must(box.exec({.shell = "echo before; sleep 100", .timeout = limit}));
    CHECK(run.ending == Ending::timed_out);
    CHECK(run.exit_code == 124);
  }
  CHECK(run.out == "before\n");
}

TEST_CASE_METHOD(Contract, "a timeout asks with TERM, and its verdict stands", "[commands][unix]") {
  must(box.start());
  ExecResult run;
  for (Duration limit = 100ms; run.out.empty() && limit < 30s; limit *= 3) {
    run = must(
        box.exec({.shell = "trap 'echo bye; exit 0' TERM; echo ready; while :; do sleep 0.05; done",
                  .timeout = limit}));
  }
  CHECK(run.out == "ready\nbye\n");
  CHECK(run.ending == Ending::timed_out);
}

TEST_CASE_METHOD(Contract, "a timeout reaches a grandchild that called setsid and ignores TERM",
                 "[commands][unix]") {
  output_of("sleep 100 & echo $! >bystander");
  ExecResult run;
  for (Duration limit = 300ms; run.out.empty() && limit < 30s; limit *= 3) {
    run = must(
        box.exec({.shell = R"((setsid sh -c 'trap "" TERM; echo $$; exec sleep 100' &); sleep 100)",
                  .timeout = limit}));
  }
  CHECK(run.ending == Ending::timed_out);
  CHECK_FALSE(must(box.exec({.shell = "kill -0 $PID", .env = {{"PID", run.out}}})).ok());
  CHECK(output_of("kill -0 $(cat bystander) && echo spared") == "spared\n");
}

TEST_CASE_METHOD(Contract, "a stop token kills the command", "[commands][unix]") {
  std::stop_source source;
  const auto run = must(box.exec(
      {.shell = "echo $$; exec sleep 100"},
      {.on_stdout = [&](std::string_view) { source.request_stop(); }, .stop = source.get_token()}));
  CHECK(run.ending == Ending::killed);
  CHECK_FALSE(must(box.exec({.shell = "kill -0 $PID", .env = {{"PID", run.out}}})).ok());
}

TEST_CASE_METHOD(Contract, "the call's variables override the overlay, and the host has no say",
                 "[commands][unix]") {
  ::setenv("HUTCH_TEST_SECRET", "leaked", 1);
  must(box.set_env([](Env& env) { env = {{"A", "overlay"}, {"B", "overlay"}, {"LANG", "C"}}; }));
  const Command show{.shell = R"(echo "$A|$B|$LANG|$HUTCH_TEST_SECRET")", .env = {{"B", "a=b c"}}};
  CHECK(must(box.exec(show)).out == "overlay|a=b c|C|\n");
  must(box.stop());
  CHECK(must(box.exec(show)).out == "overlay|a=b c|C|\n");
  CHECK(output_of("echo $B") == "overlay\n");
}

TEST_CASE_METHOD(Contract, "a directory is absolute or starts at the working directory",
                 "[commands][unix]") {
  output_of("mkdir 'sub dir'; touch 'sub dir/marker'");
  CHECK(must(box.exec({.argv = {"ls"}, .cwd = "sub dir"})).out == "marker\n");
  CHECK(must(box.exec({.argv = {"pwd"}, .cwd = "/"})).out == "/\n");
  const auto inside = must(box.info()).working_directory + "/sub dir";
  CHECK(must(box.exec({.argv = {"ls"}, .cwd = inside})).out == "marker\n");

  for (const char* bad : {"missing", "sub dir/marker"}) {
    const auto error = error_of(box.exec({.argv = {"true"}, .cwd = bad}));
    CHECK(error.code == Errc::invalid_argument);
    CHECK_THAT(error.message, Contains(bad));
  }
  CHECK(output_of("echo fine") == "fine\n");
}

TEST_CASE_METHOD(Contract, "a malformed command is refused", "[commands]") {
  const std::vector<Command> malformed{
      {},
      {.argv = {"echo", std::string{"a\0b", 3}}},
      {.argv = {"true"}, .env = {{"A=B", "c"}}},
      {.argv = std::vector<std::string>(20, std::string(100'000, 'x'))}};
  for (const auto& command : malformed) {
    CHECK(error_of(box.exec(command)).code == Errc::invalid_argument);
  }
}

TEST_CASE_METHOD(Contract, "the longest argument list runs", "[commands][unix]") {
  Command command{.argv = {"sh", "-c", R"(printf %s "$@" | wc -c)", "sh"}};
  command.argv.resize(14, std::string(104'000, 'x'));
  CHECK(std::stoi(must(box.exec(command)).out) == 1'040'000);
}

TEST_CASE_METHOD(Contract, "a command inherits three descriptors and default signal handling",
                 "[commands][unix]") {
  // The fourth is the directory that ls is reading.
  CHECK(must(box.exec({.argv = {"ls", "/proc/self/fd"}})).out == "0\n1\n2\n3\n");
  CHECK(must(box.exec({.argv = {"grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"}})).out ==
        "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
}

TEST_CASE_METHOD(Contract, "commands run side by side, each with its own output",
                 "[commands][unix]") {
  constexpr int count = 12;
  output_of("mkdir arrived");
  std::vector<Pending<ExecResult>> runs;
  runs.reserve(count);
  for (int index = 0; index < count; ++index) {
    runs.push_back(
        box.exec_async({.shell = "touch arrived/$N; until test -e go; do sleep 0.05; done; echo $N",
                        .env = {{"N", std::to_string(index)}}}));
  }
  output_of("until test $(ls arrived | wc -l) = 12; do sleep 0.01; done; touch go");
  for (int index = 0; index < count; ++index) {
    CHECK(must(runs[index].get()).out == std::to_string(index) + "\n");
  }
}

}  // namespace
}  // namespace hutch::test
