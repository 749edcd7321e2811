#include <array>
#include <cstdint>

#include <hutch/platform/text/number.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/parts/file_service/server/root_walk.hpp>
#include <hutch/providers/parts/file_service/server/walk_wire.hpp>

namespace hutch::file_server {
namespace {

enum class WalkTag : char {
  glob = 'g',
  include_ignored = 'i',
  depth = 'd',
  contents = 'c',
  needle_group = 'G',
  needle = 'n',
  time_limit = 't'
};

}  // namespace

void put_walk_options(std::string& out, const WalkOptions& options) {
  std::string payload;
  const auto put = [&](WalkTag tag, std::string_view text) {
    payload.append(1, static_cast<char>(tag)).append(text).push_back('\0');
  };
  put(WalkTag::include_ignored, options.include_ignored ? "1" : "0");
  put(WalkTag::contents, options.contents ? "1" : "0");
  put(WalkTag::depth, std::to_string(options.depth));
  put(WalkTag::time_limit, std::to_string(options.time_limit.count()));
  for (const auto& glob : options.globs) {
    put(WalkTag::glob, glob);
  }
  for (const auto& group : options.needles) {
    put(WalkTag::needle_group, "");
    for (const auto& needle : group) {
      put(WalkTag::needle, needle);
    }
  }
  put_frame(out, Kind::data, payload);
}

Outcome<WalkOptions> parse_walk_options(const Frame& frame) {
  if (frame.kind != Kind::data) {
    return fault(malformed);
  }
  WalkOptions options;
  for (const auto word : split_fields(frame.payload, {"\0", 1})) {
    const auto tag = static_cast<WalkTag>(word[0]);
    const auto text = word.substr(1);
    const auto number = parse_number<std::uint32_t>(text).value_or(0);
    if (tag == WalkTag::include_ignored) {
      options.include_ignored = number != 0;
    } else if (tag == WalkTag::contents) {
      options.contents = number != 0;
    } else if (tag == WalkTag::depth) {
      options.depth = number;
    } else if (tag == WalkTag::time_limit) {
      options.time_limit = Duration{number};
    } else if (tag == WalkTag::glob) {
      options.globs.emplace_back(text);
    } else if (tag == WalkTag::needle_group && options.needles.size() < max_needle_groups) {
      options.needles.emplace_back();
    } else if (tag == WalkTag::needle && !options.needles.empty()) {
      options.needles.back().emplace_back(text.substr(0, max_needle_bytes));
    } else {
      return fault(malformed);
    }
  }
  return options;
}

bool WalkSender::entry(const FileInfo& entry) {
  put_entry(out_, entry);
  return sent_();
}

bool WalkSender::content(std::string_view bytes) {
  put_frame(out_, Kind::data, bytes);
  return sent_();
}

void WalkSender::finish(const LeftOut& left_out) {
  put_done(out_, left_out.ignored);
  put_done(out_, left_out.unreadable);
  put_done(out_, left_out.binary);
  put_done(out_, left_out.incomplete ? 1 : 0);
}

Outcome<void> WalkReceiver::take(const Frame& frame) {
  if (frame.kind == Kind::done && !finished()) {
    const auto number = parse_done(frame.payload);
    HUTCH_PASS(number);
    const std::array counts{&left_out_.ignored, &left_out_.unreadable, &left_out_.binary};
    if (numbers_ < counts.size()) {
      *counts[numbers_] = *number;
    } else {
      left_out_.incomplete = *number != 0;
    }
    ++numbers_;
  } else if (frame.kind == Kind::entry) {
    const auto entry = parse_entry(frame.payload);
    HUTCH_PASS(entry);
    has_entry_ = true;
    had_enough_ = !visitor_.entry(*entry);
  } else if (frame.kind == Kind::data && has_entry_) {
    had_enough_ = !visitor_.content(frame.payload);
  } else {
    return fault(malformed);
  }
  return had_enough_ ? fault(ECANCELED) : Outcome<void>{};
}

}  // namespace hutch::file_server
