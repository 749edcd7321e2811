#include "monty_fixture.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;
using Catch::EndsWith;
using namespace std::chrono_literals;

TEST_CASE_METHOD(Monty, "source runs and prints") {
  CHECK(output_of("print(sum(range(10)))") == "45\n");
  CHECK(output_of("```python\nprint('é', end='')\n```") == "é");
  CHECK(must(box.exec({.argv = {"python3", "-c", "print(6 * 7)"}})).out == "42\n");
  CHECK(error_of(box.exec({.argv = {"ls", "-l"}})).code == Errc::invalid_argument);
}

TEST_CASE_METHOD(Monty, "a final value is printed: text as it is, the rest as JSON") {
  CHECK(output_of("print(1)\n'a\"b'") == "1\na\"b\n");
  CHECK(output_of("'line\\n'") == "line\n");
  CHECK(output_of("None").empty());
  CHECK(output_of("''").empty());
  CHECK(output_of("0") == "0\n");
  CHECK(output_of("False") == "false\n");
  CHECK(output_of("2.0") == "2.0\n");
  CHECK(output_of("-10**30 - 7") == "-1000000000000000000000000000007\n");
  CHECK(output_of("{'a': [1, None], (1, 2): {}, 3: 'x\\n\\x01'}") == R"({
  "a": [
    1,
    null
  ],
  "[1, 2]": {},
  "3": "x\n\u0001"
}
)");
  CHECK(output_of("class P:\n  def __init__(s): s.x = {1}\nP()") ==
        "{\n  \"x\": [\n    1\n  ]\n}\n");
  CHECK(output_of("a = []\na.append(a)\na") == "[\n  \"[...]\"\n]\n");
  CHECK(output_of("[float('nan'), b'a\\xff']") == "[\n  \"nan\",\n  \"b'a\\\\xff'\"\n]\n");
  CHECK(output_of("from datetime import datetime, timezone, timedelta\n"
                  "datetime(2020, 1, 2, 3, tzinfo=timezone(timedelta(hours=-2)))") ==
        "2020-01-02T03:00:00-02:00\n");
  CHECK(output_of("'a' * 1_000_000").size() == 1'000'001);
}

TEST_CASE_METHOD(Monty, "an exception prints a traceback and exits 1") {
  const auto failed = run("print('before')\ndef f():\n    return 'é' + 1/0\nf()");
  CHECK(failed.exit_code == 1);
  CHECK(failed.ending == Ending::exited);
  CHECK(failed.out == "before\n");
  CHECK(failed.err == R"(Traceback (most recent call last):
  File "<string>", line 4, in <module>
    f()
    ^^^
  File "<string>", line 3, in f
    return 'é' + 1/0
                 ^^^
ZeroDivisionError: division by zero
)");
  CHECK_THAT(run("def (").err, Contains("line 1\n    def (\n        ^\nSyntaxError"));
  const auto recursion = run("def f(): f()\nf()").err;
  CHECK_THAT(recursion, Contains("[Previous line repeated") && Contains("RecursionError"));
  CHECK(recursion.size() < 1000);
  CHECK(run("raise MemoryError('mine')").ending == Ending::exited);
}

TEST_CASE_METHOD(Monty, "nothing passes between commands or sandboxes") {
  CHECK(output_of("secret = 1\nsecret") == "1\n");
  CHECK_THAT(run("secret").err, Contains("NameError"));
  CHECK(output_of("secret = 1").empty());
  CHECK_THAT(must(must(runtime.sandbox("other")).exec({.shell = "secret"})).err,
             Contains("NameError"));
}

TEST_CASE_METHOD(Monty, "files, the environment, the clock and the network are denied") {
  CHECK_THAT(run("open('/etc/passwd')").err, Contains("PermissionError"));
  CHECK_THAT(run("from pathlib import Path\nPath('/').exists()").err, Contains("PermissionError"));
  CHECK_THAT(run("import os\nos.getenv('HOME')").err, Contains("RuntimeError"));
  CHECK_THAT(run("from datetime import datetime\ndatetime.now()").err, Contains("RuntimeError"));
  CHECK_THAT(run("import socket").err, Contains("ModuleNotFoundError"));
  CHECK_THAT(run("fetch()").err, EndsWith("NameError: name 'fetch' is not defined\n"));
}

TEST_CASE_METHOD(Monty, "code that keeps asking for the host is ended") {
  const auto asking = run("while True:\n  try: open('x')\n  except Exception: pass");
  CHECK(asking.exit_code == 1);
  CHECK_THAT(asking.err, Contains("more than 1000 attempts"));
  CHECK(output_of("1") == "1\n");
}

TEST_CASE("a runaway times out, even inside one long operation") {
  const Monty monty{{.memory = 100'000'000}};
  const std::string source = GENERATE("while True: pass", "7 ** (10 ** 7)\nwhile True: pass");
  const auto result = must(monty.box.exec({.shell = source, .timeout = 50ms}));
  CHECK(result.ending == Ending::timed_out);
  CHECK(result.exit_code == 124);
  CHECK(monty.output_of("1") == "1\n");
}

TEST_CASE("the timeout option applies to a command that names none") {
  CHECK(Monty{{.timeout = 20ms}}.run("while True: pass").ending == Ending::timed_out);
}

TEST_CASE_METHOD(Monty, "a hog is out of memory, whether or not its worker survives") {
  const std::string hog = GENERATE("'a' * 10**9", "a = []\nfor i in range(10**7): a.append(1)");
  const auto result = run("print('before')\n" + hog);
  CHECK(result.ending == Ending::out_of_memory);
  CHECK(result.exit_code == 137);
  CHECK(result.out == "before\n");
  CHECK_THAT(result.err, Contains("MemoryError"));
  CHECK(output_of("len('a' * 5_000_000)") == "5000000\n");
}

TEST_CASE("the memory limit is each sandbox's own, on the same workers") {
  const Runtime runtime{{.sandbox = [](const SessionContext& session) {
    return monty_sandbox({.memory = session.id == "large" ? 100'000'000U : 1'000'000U});
  }}};
  for (const std::string session : {"small", "large", "small"}) {
    const auto result =
        must(must(runtime.sandbox(session)).exec({.shell = "a = 'a' * 30_000_000"}));
    CHECK(result.ending == (session == "large" ? Ending::exited : Ending::out_of_memory));
  }
}

TEST_CASE("type checking refuses source before it runs") {
  const Monty checked{{.type_check = true}};
  const auto refused = checked.run("print('ran')\nx: int = 'a'");
  CHECK(refused.exit_code == 1);
  CHECK(refused.out.empty());
  CHECK_THAT(refused.err, Contains("invalid-assignment"));
  CHECK(checked.output_of("x: int = 5_000_000\nlen('a' * x)") == "5000000\n");
  CHECK(Monty{}.output_of("x: int = 'a'\nx") == "a\n");
}

TEST_CASE("the type checker's memory counts against no sandbox") {
  const Runtime runtime{{.sandbox = [](const SessionContext& session) {
    return monty_sandbox({.memory = 1'000'000, .type_check = session.id == "checked"});
  }}};
  const Command command{.shell = "import asyncio, json, re\njson.loads('1')\nlen('a' * 500_000)"};
  for (const std::string session : {"checked", "plain", "checked"}) {
    CHECK(must(must(runtime.sandbox(session)).exec(command)).out == "500000\n");
  }
}

TEST_CASE_METHOD(Monty, "much output arrives whole, and only its end is kept") {
  std::size_t received = 0;
  const auto result =
      must(box.exec({.shell = "for i in range(2000): print('x' * 4999)", .retain = 100},
                    {.on_stdout = [&](auto chunk) { received += chunk.size(); }}));
  CHECK(received == 10'000'000);
  CHECK(result.out.size() == 100);
  CHECK(result.out_dropped == received - 100);
}

TEST_CASE_METHOD(Monty, "a command whose reader has stalled can be cancelled") {
  const auto flood = must(box.stream({.shell = "while True: print('x' * 8000)"}));
  must(flood.next());
  CHECK(output_of("1") == "1\n");
  flood.cancel();
  CHECK(must(flood.follow({})).ending == Ending::killed);
}

TEST_CASE_METHOD(Monty, "it has no processes, files or checkpoints") {
  CHECK(error_of(box.spawn({.shell = "1"})).feature == "processes");
  CHECK_FALSE(box.capabilities().files);
  CHECK_FALSE(must(box.snapshot()).checkpoint);
}

TEST_CASE_METHOD(Monty, "the modules that the instructions name can be imported") {
  const auto text = must(box.instructions());
  const std::string_view opening = "each in part: ";
  REQUIRE_THAT(text, Contains(std::string{opening}) && Contains("10000000 bytes"));
  const auto from = text.find(opening) + opening.size();
  CHECK(output_of("import " + text.substr(from, text.find('.', from) - from)).empty());
  CHECK_THAT(run("import random").err, Contains("ModuleNotFoundError"));
}

}  // namespace
}  // namespace hutch::test
