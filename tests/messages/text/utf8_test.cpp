#include <random>

#include <hutch/messages/utf8.hpp>
#include <support/checks.hpp>

using namespace hutch;

TEST_CASE("valid text is left as it is") {
  using namespace std::string_literals;
  const auto text = "a\0é名😀\U0010FFFF"s;
  CHECK(is_utf8(text));
  CHECK(to_utf8(text) == text);
}

TEST_CASE("each malformed sequence becomes one replacement character") {
  CHECK(to_utf8("a\xFFz") == "a\uFFFDz");
  CHECK(to_utf8("\xE5\x90z") == "\uFFFDz");
  CHECK(to_utf8("z\xF0\x9F\x98") == "z\uFFFD");
  CHECK(to_utf8("\x80\x80") == "\uFFFD\uFFFD");
}

TEST_CASE("overlong forms, surrogates and values past U+10FFFF are malformed") {
  for (const auto* bytes :
       {"\xC0\xAF", "\xE0\x80\xAF", "\xF0\x80\x80\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    CHECK_FALSE(is_utf8(bytes));
    CHECK(is_utf8(to_utf8(bytes)));
  }
}

TEST_CASE("trimming cuts between characters") {
  const std::string text = "a😀é";
  CHECK(utf8_head(text, 4) == "a");
  CHECK(utf8_head(text, 6) == "a😀");
  CHECK(utf8_tail(text, 1).empty());
  CHECK(utf8_tail(text, 5) == "é");
  CHECK(utf8_tail(text, 6) == "😀é");
  CHECK(utf8_tail(text, 100) == text);
}

TEST_CASE("a decoder holds an unfinished character back") {
  Utf8Decoder decoder;
  CHECK(decoder.feed("a\xE5") == "a");
  CHECK(decoder.feed("\x90").empty());
  CHECK(decoder.held() == 2);
  CHECK(decoder.feed("\x8D\xF0") == "名");
  CHECK(decoder.finish() == "\uFFFD");
}

TEST_CASE("however a stream is divided, it decodes to the same text") {
  const std::string alphabet = "a\x80\x90\xA0\xBF\xC2\xE0\xE5\xED\xF0\xF4\xFF";
  std::mt19937 random{1};
  for (int round = 0; round < 2000; ++round) {
    Utf8Decoder decoder;
    std::string whole;
    std::string decoded;
    for (int chunks = 0; chunks < 6; ++chunks) {
      std::string chunk;
      for (auto length = random() % 4; length > 0; --length) {
        chunk += alphabet[random() % alphabet.size()];
      }
      whole += chunk;
      decoded += decoder.feed(chunk);
    }
    REQUIRE(decoded + decoder.finish() == to_utf8(whole));
  }
}
