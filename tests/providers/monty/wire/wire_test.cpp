#include <random>

#include <protozero/pbf_writer.hpp>

#include <hutch/providers/monty/protocol.hpp>
#include <hutch/providers/monty/source.hpp>
#include <hutch/providers/monty/value.hpp>
#include <support/checks.hpp>

namespace hutch::monty {
namespace {

using Catch::Contains;
using test::error_of;
using test::must;

std::string field(std::uint32_t number, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer{message}.add_bytes(number, bytes);
  return message;
}

std::string field(std::uint32_t number, std::uint64_t value) {
  std::string message;
  protozero::pbf_writer{message}.add_uint64(number, value);
  return message;
}

std::string frame(const std::string& message) {
  std::string bytes;
  for (const int shift : {0, 8, 16, 24}) {
    bytes += static_cast<char>(message.size() >> shift);
  }
  return bytes + message;
}

std::string error_event(std::uint64_t from_column, std::uint64_t to_column) {
  const auto at = [](std::uint64_t column) { return field(1, 1) + field(2, column); };
  const auto stack_frame = field(2, at(from_column)) + field(3, at(to_column)) + field(5, "1/0");
  return field(7, field(1, field(1, "Oops") + field(2, "no") + field(3, stack_frame)));
}

std::string source_of(std::string shell) {
  return must(python_source({.shell = std::move(shell)}));
}

TEST_CASE("a command is source, or python -c and source") {
  CHECK(source_of("print(1)") == "print(1)");
  CHECK(source_of("python = 3") == "python = 3");
  CHECK(must(python_source({.argv = {"print(1)"}})) == "print(1)");
  CHECK(must(python_source({.argv = {"python", "-c", "print(1)"}})) == "print(1)");
  CHECK(must(python_source({.argv = {"python3", "-c", ""}})).empty());
  CHECK(source_of(R"sh(python3 -c 'print("a $b")')sh") == R"(print("a $b"))");
  CHECK(source_of(R"sh(python -c "print(\"a\n\")")sh") == R"(print("a\n"))");
  CHECK(source_of(R"(python -c 'a'\''b')") == "a'b");
}

TEST_CASE("an enclosing Markdown fence is removed") {
  const std::string opening = GENERATE("```\n", "```py\n", "\n ```Python \r\n", "``` python3\n");
  CHECK(source_of(opening + "if 1:\n  2\n```\n") == "if 1:\n  2\n");
  CHECK(source_of("````\n'```'\n````") == "'```'\n");
  CHECK(source_of("```\n```").empty());
  const std::string kept = GENERATE("```sh\nls\n```", "```\n1", "```", "x = '''\n```\n'''");
  CHECK(source_of(kept) == kept);
}

TEST_CASE("what Monty has no use for is refused with an explanation") {
  const auto refusal = [](const Command& command) {
    const auto error = error_of(python_source(command));
    CHECK(error.code == Errc::invalid_argument);
    return error.message;
  };
  CHECK_THAT(refusal({.argv = {"ls", "-l"}}), Contains("python3 -c SOURCE"));
  CHECK_THAT(refusal({.argv = {"python3", "-c", "1", "x"}}), Contains("arguments"));
  CHECK_THAT(refusal({.shell = "python3 -c '1' x"}), Contains("arguments"));
  CHECK_THAT(refusal({.shell = "python3 -c \"$CODE\""}), Contains("shell"));
  CHECK_THAT(refusal({.shell = "1", .env = {{"A", "b"}}}), Contains("env cannot set 'A'"));
  CHECK_THAT(refusal({.shell = "1", .cwd = "/"}), Contains("cwd"));
  CHECK_THAT(refusal({.shell = "'\xff'"}), Contains("UTF-8"));
}

TEST_CASE("a frame is taken only when all of it has arrived") {
  const auto whole = frame(field(20, 7) + field(1, field(1, 2) + field(2, "hi")));
  for (std::size_t size = 0; size < whole.size(); ++size) {
    auto part = std::string_view{whole}.substr(0, size);
    CHECK_FALSE(must(take_event(part)));
    CHECK(part.size() == size);
  }
  const auto two = whole + whole;
  std::string_view bytes = two;
  const auto printed = std::get<Printed>(must(take_event(bytes)).value());
  CHECK(printed.stream == OutputStream::err);
  CHECK(printed.text == "hi");
  CHECK(bytes == whole);
}

TEST_CASE("an oversized, unknown, malformed or fatal frame is an error") {
  const auto complaint = [](std::string_view bytes) { return error_of(take_event(bytes)).message; };
  CHECK_THAT(complaint("\xff\xff\xff\x7f"), Contains("32 MiB"));
  CHECK_THAT(complaint(frame(field(19, ""))), Contains("unknown kind 19"));
  CHECK_THAT(complaint(frame(field(1, 1))), Contains("unknown kind"));
  CHECK_THAT(complaint(frame("\x0a\x7f")), Contains("malformed"));
  CHECK_THAT(complaint(frame(field(11, field(1, "bad version")))), Contains("bad version"));
}

TEST_CASE("columns from a worker cannot inflate a traceback") {
  const auto whole = frame(error_event(GENERATE(0U, 2U, ~0U), GENERATE(0U, 2U, ~0U)));
  std::string_view bytes = whole;
  const auto report = std::get<Failed>(must(take_event(bytes)).value()).report;
  CHECK_THAT(report, Catch::EndsWith("^\nOops: no\n"));
  CHECK(report.size() < 120);
}

TEST_CASE("a value that is nested too deep or grows too large is refused") {
  auto nested = field(5, 2);
  auto escaped = nested;
  for (int depth = 0; depth < 1000; ++depth) {
    nested = field(11, field(1, nested));
  }
  CHECK(error_of(printed_value(nested)).code == Errc::resource_exhausted);
  // A key that is not a string is quoted, which doubles the backslashes of the keys inside it.
  for (int depth = 0; depth < 60; ++depth) {
    escaped = field(14, field(1, field(1, escaped) + field(2, field(2, ""))));
  }
  CHECK(error_of(printed_value(escaped)).code == Errc::resource_exhausted);
}

TEST_CASE("damaged frames give an event or an error, and bounded text") {
  const auto pair = field(1, field(8, "key")) + field(2, field(6, field(2, "\x01\x02\x03")));
  const auto value =
      field(11, field(1, field(14, field(1, pair))) + field(1, field(19, field(8, 60))));
  const std::vector<std::string> samples{error_event(1, 3), field(6, field(1, value)),
                                         field(2, field(1, "f") + field(4, 3))};
  std::mt19937 random{4};
  std::size_t refused = 0;
  std::size_t longest = 0;
  for (int round = 0; round < 20'000; ++round) {
    auto message = samples[random() % samples.size()];
    for (auto edits = 1 + random() % 3; edits > 0; --edits) {
      message[random() % message.size()] = static_cast<char>(random());
    }
    const auto whole = frame(message);
    std::string_view bytes = whole;
    const auto event = take_event(bytes);
    if (!event) {
      ++refused;
    } else if (const auto* completed = std::get_if<Completed>(&event->value())) {
      longest = std::max(longest, printed_value(completed->value).value_or("").size());
    }
  }
  CHECK(refused > 0);
  CHECK(longest > 0);
  CHECK(longest < 1000);
}

}  // namespace
}  // namespace hutch::monty
