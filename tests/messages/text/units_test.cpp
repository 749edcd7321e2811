#include <random>

#include <hutch/messages/units.hpp>
#include <support/checks.hpp>

using namespace hutch;
using namespace hutch::test;
using namespace std::chrono_literals;
using Catch::Contains;

TEST_CASE("a size is read in every usual spelling, in powers of 1024") {
  for (const auto* text : {"512M", "512m", "512MB", "512 MiB", "512Mi", " 512 megabytes ", "0.5G",
                           ".5gb", "524288k", "536870912", "536_870_912 B"}) {
    CAPTURE(text);
    CHECK(must(parse_size(text)) == 512U << 20);
  }
  CHECK(must(parse_size("1.5g")) == 1536U << 20);
  CHECK(must(parse_size("2T")) == std::uint64_t{2} << 40);
  CHECK(must(parse_size("0")) == 0);
}

TEST_CASE("a malformed size is refused with an example") {
  for (const auto* text : {"", " ", "M", ".", "-1", "1,5G", "1.2.3", "5 5", "1e3", "0x10", "1G2"}) {
    CAPTURE(text);
    const auto error = error_of(parse_size(text));
    CHECK(error.code == Errc::invalid_argument);
    CHECK_THAT(error.message, Contains("512M"));
  }
  CHECK_THAT(error_of(parse_size("5 parsecs")).message, Contains("no unit 'parsecs'"));
  CHECK_THAT(error_of(parse_size("99999P")).message, Contains("too large"));
  CHECK_THAT(error_of(parse_size(std::string(6000, '9'))).message, Contains("too large"));
}

TEST_CASE("a duration is read in every usual spelling") {
  for (const auto* text : {"90", "90s", "90 S", "90 seconds", "1.5m", "1.5 min", "1m30s", "1m 30s",
                           "90000ms", "0.025h"}) {
    CAPTURE(text);
    CHECK(must(parse_duration(text)) == 90s);
  }
  CHECK(must(parse_duration("1w1d")) == 192h);
  CHECK(must(parse_duration("0.1")) == 100ms);
  CHECK(must(parse_duration("0")) == 0ms);
}

TEST_CASE("a tiny duration does not become zero, which would mean no limit") {
  CHECK(must(parse_duration("0.00001s")) == 1ms);
}

TEST_CASE("a malformed duration is refused with an example") {
  for (const auto* text : {"", "s", "soon", "-5s", "5x", "1m30", "1 2s", "5s!", "1:30", "nan"}) {
    CAPTURE(text);
    const auto error = error_of(parse_duration(text));
    CHECK(error.code == Errc::invalid_argument);
    CHECK_THAT(error.message, Contains("30s"));
  }
  CHECK_THAT(error_of(parse_duration("99999999999999999999h")).message, Contains("century"));
}

TEST_CASE("sizes and durations are printed for people") {
  CHECK(format_size(0) == "0 B");
  CHECK(format_size(1023) == "1023 B");
  CHECK(format_size(1536) == "1.5 KiB");
  CHECK(format_size((1 << 20) - 1) == "1 MiB");
  CHECK(format_duration(0s) == "0s");
  CHECK(format_duration(250ms) == "250ms");
  CHECK(format_duration(90min) == "1h30m");
  CHECK(format_duration(-2s) == "-2s");
}

TEST_CASE("a printed duration is read back exactly") {
  std::mt19937 random{1};
  for (int round = 0; round < 1000; ++round) {
    const Duration duration{random() >> (round % 32)};
    REQUIRE(must(parse_duration(format_duration(duration))) == duration);
  }
}
