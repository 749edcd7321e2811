#include <random>

#include <hutch/platform/text/base64.hpp>
#include <support/checks.hpp>

using namespace hutch;

TEST_CASE("any bytes survive base64") {
  std::mt19937 random{1};
  for (std::string bytes; bytes.size() < 300; bytes += static_cast<char>(random())) {
    REQUIRE(from_base64(to_base64(bytes)) == bytes);
  }
  CHECK(to_base64("hi?>") == "aGk/Pg==");
  CHECK(to_base64("\xfb\xff") == "+/8=");
}

TEST_CASE("base64 is read in either alphabet, padded or not, and in no other way") {
  CHECK(from_base64("-_8") == "\xfb\xff");
  CHECK(from_base64("+/8=") == "\xfb\xff");
  for (const char* malformed : {"a", "a=Gk", " aGk", "aGk\n", "aG!k", "aG\xffk", "aGk==="}) {
    CHECK_FALSE(from_base64(malformed));
  }
}
