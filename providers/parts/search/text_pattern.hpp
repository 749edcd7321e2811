#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/messages/search.hpp>

namespace re2 {
class FilteredRE2;
}

namespace hutch::search {

/// A query's regular expression, which takes time in proportion to the text.
class TextPattern {
 public:
  struct Match {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  static Result<TextPattern> compile(const TextQuery& query);

  /// Words without which no file can match, as `WalkOptions::needles` takes them.
  const std::vector<std::vector<std::string>>& needles() const { return needles_; }

  /// The first match at or after `from`. Nothing if there is none, or `keep_going` says no.
  std::optional<Match> find(std::string_view text, std::size_t from,
                            const std::function<bool()>& keep_going) const;

 private:
  std::shared_ptr<re2::FilteredRE2> compiled_;
  std::vector<std::vector<std::string>> needles_;
  /// The most text that is searched without asking `keep_going`.
  std::size_t window_ = 0;
  bool multiline_ = false;
};

}  // namespace hutch::search
