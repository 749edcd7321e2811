#include <algorithm>
#include <fuzz/parser.hpp>

#include <hutch/embed/tools/line_window.hpp>
#include <hutch/embed/tools/text.hpp>
#include <hutch/messages/utf8.hpp>

namespace hutch::fuzz {
namespace {

constexpr tools::Budget small_budget{.lines = 3, .bytes = 20};

/// What commands print and files hold, on its way to a model.
std::vector<std::string> outputs() {
  return {"\x1b[1;31mred\x1b[0m\n\x1b]0;title\a\x1b(B", "10%\r50%\rdone\r\né\b€\xc2\x9b",
          "one\ntwo\nthree\nfour\nfive, which is too long for the budget\n"};
}

bool steers_a_terminal(unsigned char byte) {
  return (byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7f;
}

std::string window_on(const std::vector<std::string_view>& pieces) {
  tools::LineWindow window{2, small_budget};
  for (const auto piece : pieces) {
    window.feed(piece);
  }
  return window.text();
}

void feed_output(std::string_view bytes) {
  const auto plain = tools::plain_text(bytes);
  require(is_utf8(plain) && std::none_of(plain.begin(), plain.end(), steers_a_terminal),
          "plain text is UTF-8 without control characters");
  require(tools::plain_text(plain) == plain, "plain text stays as it is");

  const auto tail = tools::tail_of(plain, small_budget);
  require(plain.ends_with(tail) && is_utf8(tail), "a tail is whole characters from the end");
  require(tail.size() <= small_budget.bytes && tools::count_lines(tail) <= small_budget.lines,
          "a tail keeps to its budget");

  const auto lines = window_on({bytes});
  require(is_utf8(lines) && lines == window_on(pieces_of(bytes)), "cuts in a file change nothing");
}

const Parser output_parser{"output", outputs, feed_output};

}  // namespace
}  // namespace hutch::fuzz
