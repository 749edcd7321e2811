#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/search/globs.hpp>
#include <hutch/providers/parts/search/line_finder.hpp>
#include <hutch/providers/parts/search/search.hpp>
#include <hutch/providers/parts/search/text_pattern.hpp>
#include <hutch/providers/parts/search/walk_by_calls.hpp>

namespace hutch::search {
namespace {

Result<LeftOut> walk_any(FileSystem& files, const std::string& path, const WalkOptions& options,
                         WalkVisitor& visitor, const std::stop_token& stop) {
  auto walked = files.walk(path, options, visitor, stop);
  if (!walked && walked.error().code == Errc::feature_not_supported) {
    return walk_by_calls(files, path, options, visitor, stop);
  }
  return walked;
}

Result<void> check_limit(std::uint32_t limit) {
  if (limit == 0 || limit > max_search_results) {
    return fail(Errc::invalid_argument, "A search's limit must be from 1 to {}",
                max_search_results);
  }
  return {};
}

/// Keeps the entries that come first in the query's order, and counts all.
class FirstEntries final : public WalkVisitor {
 public:
  explicit FirstEntries(const FileQuery& query) : query_(query) {}

  bool entry(const FileInfo& entry) override {
    if (entry.type == FileType::directory && !query_.directories) {
      return true;
    }
    heap_.push_back({.rank = rank_of(entry),
                     .place = total_++,
                     .file = {.path = entry.path,
                              .type = entry.type,
                              .size = entry.size,
                              .modified_at = entry.modified_at,
                              .symlink_target = entry.symlink_target}});
    std::push_heap(heap_.begin(), heap_.end());
    if (heap_.size() > query_.limit) {
      std::pop_heap(heap_.begin(), heap_.end());
      heap_.pop_back();
    }
    return true;
  }

  bool content(std::string_view /*bytes*/) override { return true; }

  FoundFiles finish(const LeftOut& left_out) {
    FoundFiles found{.directory = query_.path, .total = total_, .left_out = left_out};
    std::sort_heap(heap_.begin(), heap_.end());
    for (auto& ranked : heap_) {
      found.entries.push_back(std::move(ranked.file));
    }
    return found;
  }

 private:
  struct Ranked {
    std::int64_t rank = 0;
    /// Entries of one rank keep the walk's order.
    std::uint64_t place = 0;
    FoundFile file{};

    bool operator<(const Ranked& other) const {
      return rank != other.rank ? rank < other.rank : place < other.place;
    }
  };

  std::int64_t rank_of(const FileInfo& entry) const {
    if (query_.order == FileOrder::newest) {
      // This reverses the order as a minus would, and cannot overflow.
      return ~entry.modified_at.time_since_epoch().count();
    }
    return query_.order == FileOrder::shallowest ? std::ranges::count(entry.path, '/') : 0;
  }

  const FileQuery& query_;
  std::vector<Ranked> heap_;
  std::uint64_t total_ = 0;
};

}  // namespace

Result<FoundFiles> find(FileSystem& files, const FileQuery& query, const std::stop_token& stop) {
  HUTCH_TRY(check_limit(query.limit));
  HUTCH_LET(globs, expand_globs(query.globs));
  const WalkOptions options{
      .globs = std::move(globs), .include_ignored = query.include_ignored, .depth = query.depth};
  FirstEntries first{query};
  HUTCH_LET(left_out, walk_any(files, query.path, options, first, stop));
  return first.finish(left_out);
}

Result<FoundText> grep(FileSystem& files, const TextQuery& query, const std::stop_token& stop) {
  HUTCH_TRY(check_limit(query.limit));
  if (std::max(query.before, query.after) > max_context_lines) {
    return fail(Errc::invalid_argument, "A match can have at most {} lines of context on each side",
                max_context_lines);
  }
  HUTCH_LET(globs, expand_globs(query.globs));
  HUTCH_LET(pattern, TextPattern::compile(query));
  const WalkOptions options{.globs = std::move(globs),
                            .include_ignored = query.include_ignored,
                            .contents = true,
                            .needles = pattern.needles()};
  const auto deadline = deadline_after(options.time_limit);
  LineFinder finder{pattern, query,
                    [&] { return !stop.stop_requested() && Deadline::clock::now() < deadline; }};
  HUTCH_LET(left_out, walk_any(files, query.path, options, finder, stop));
  auto found = finder.finish(left_out);
  if (stop.stop_requested()) {
    return fail(Errc::cancelled, "The search was cancelled");
  }
  return found;
}

}  // namespace hutch::search
