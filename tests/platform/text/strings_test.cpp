#include <string>

#include <hutch/platform/text/host_and_port.hpp>
#include <hutch/platform/text/strings.hpp>
#include <support/checks.hpp>

using namespace hutch;

TEST_CASE("trimming removes only the given blanks, and only at the ends") {
  CHECK(std::string{trim(" \ta b\r\n")} == "a b");
  CHECK(std::string{trim(" a\r ", " \t")} == "a\r");
  CHECK(std::string{trim_end("/a//", "/")} == "/a");
  CHECK(trim(" \n").empty());
}

TEST_CASE("case is ignored for ASCII letters only") {
  CHECK(to_lower("Az@[\xC4") == "az@[\xC4");
  CHECK(equals_ignoring_case("Host", "hOST"));
  CHECK_FALSE(equals_ignoring_case("Host", "Hosts"));
}

TEST_CASE("percent coding restores any bytes, and leaves a malformed escape alone") {
  CHECK(percent_encode("aZ9-._~ /%\xFF") == "aZ9-._~%20%2F%25%FF");
  CHECK(percent_decode("%20%2f%25%FF") == " /%\xFF");
  CHECK(percent_decode("%zz%-1%4") == "%zz%-1%4");
}

TEST_CASE("a host and its port are cut at the last colon") {
  const auto parts = split_host_and_port("[::1]:80").value_or(HostAndPort{});
  CHECK(parts.host == "[::1]");
  CHECK(parts.port == 80);
  for (const char* bad : {"80", "host:", "host:65536", "[::1]"}) {
    CHECK_FALSE(split_host_and_port(bad));
  }
}
