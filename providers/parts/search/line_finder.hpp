#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>

#include <hutch/messages/search.hpp>
#include <hutch/providers/parts/search/text_decoder.hpp>
#include <hutch/providers/parts/search/text_pattern.hpp>
#include <hutch/providers/walk.hpp>

namespace hutch::search {

/// Gathers the matching lines of the files that a walk visits, in bounded memory however large
/// they are.
class LineFinder final : public WalkVisitor {
 public:
  LineFinder(const TextPattern& pattern, const TextQuery& query, std::function<bool()> keep_going);

  bool entry(const FileInfo& entry) override;
  bool content(std::string_view bytes) override;

  FoundText finish(const LeftOut& left_out);

 private:
  /// What is known of the file under way.
  struct OpenFile {
    FileMatches found{};
    TextDecoder decoder{};
    /// The number of the line that `text_` begins with.
    std::uint64_t line = 1;
    /// The number of the last line that matched.
    std::uint64_t matched_line = 0;
    /// The last lines that were not shown, in case a match follows.
    std::deque<FoundLine> before{};
    /// How many lines are still to be shown after the last match.
    std::uint32_t after = 0;
  };

  bool goes_on();
  bool is_full() const;
  bool wants_more_of_file() const;
  void end_file();
  /// Returns the lines after the last match, which it leaves to the caller to pass.
  std::string_view search_text(std::string_view text);
  void pass_lines(std::string_view lines);
  void take_match(std::string_view line, std::size_t column);
  void show(FoundLine line);

  const TextPattern& pattern_;
  const TextQuery& query_;
  std::function<bool()> keep_going_;
  FoundText found_;
  OpenFile file_;
  /// What has come of the file and has not been searched.
  std::string text_;
  /// The results so far, those before the query's offset too, and the memory of those kept.
  std::uint64_t results_ = 0;
  std::size_t bytes_ = 0;
  bool interrupted_ = false;
};

}  // namespace hutch::search
