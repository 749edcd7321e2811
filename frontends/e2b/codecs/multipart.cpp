#include <algorithm>
#include <optional>

#include <hutch/frontends/e2b/codecs/multipart.hpp>
#include <hutch/frontends/http/message.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::e2b {
namespace {

constexpr std::size_t max_boundary_bytes = 70;
constexpr auto npos = std::string_view::npos;

std::string_view take_until(std::string_view& text, std::string_view stops) {
  const auto taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

/// Takes a quoted value. Browsers and Node leave a backslash alone, while other clients escape
/// it and the quote, so it escapes only those two.
std::optional<std::string> take_quoted(std::string_view& text) {
  std::string value;
  for (text.remove_prefix(1); !text.empty() && text[0] != '"'; text.remove_prefix(1)) {
    if (text.starts_with("\\\\") || (text.starts_with("\\\"") && text.find('"', 2) != npos)) {
      text.remove_prefix(1);
    }
    value += text[0];
  }
  return text.empty() ? std::nullopt : std::optional{value};
}

/// One parameter of a header such as `form-data; name="file"`.
std::optional<std::string> parameter(std::string_view header, std::string_view wanted) {
  for (take_until(header, ";"); !header.empty(); take_until(header, ";")) {
    header.remove_prefix(std::min(header.find_first_not_of("; \t"), header.size()));
    const auto name = take_until(header, "=;");
    if (!header.starts_with('=')) {
      continue;
    }
    header.remove_prefix(1);
    auto value = header.starts_with('"') ? take_quoted(header)
                                         : std::optional<std::string>{take_until(header, "; \t")};
    if (equals_ignoring_case(name, wanted)) {
      return value;
    }
  }
  return std::nullopt;
}

/// Undoes the three escapes that forms use in a name.
std::string unescape_name(std::string name) {
  for (const std::string_view escape : {"%22", "%0A", "%0D"}) {
    for (auto at = name.find(escape); at != npos; at = name.find(escape, at + 1)) {
      name.replace(at, escape.size(), percent_decode(escape));
    }
  }
  return name;
}

Result<PartStart> parse_part_headers(std::string_view headers) {
  constexpr std::string_view prefix = "Content-Disposition:";
  while (!headers.empty()) {
    const auto line = take_until(headers, "\r\n");
    headers.remove_prefix(std::min<std::size_t>(1, headers.size()));
    if (!equals_ignoring_case(line.substr(0, prefix.size()), prefix)) {
      continue;
    }
    if (auto name = parameter(line, "name")) {
      return PartStart{.name = std::move(*name),
                       .filename = unescape_name(parameter(line, "filename").value_or(""))};
    }
  }
  return fail(Errc::invalid_argument, "A part of the form has no Content-Disposition with a name");
}

}  // namespace

Result<MultipartReader> MultipartReader::for_content_type(std::string_view content_type) {
  const auto boundary = parameter(content_type, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > max_boundary_bytes) {
    return fail(Errc::invalid_argument, "A form's Content-Type needs a boundary of 1 to {} bytes",
                max_boundary_bytes);
  }
  return MultipartReader{boundary};
}

MultipartReader::MultipartReader(std::string_view boundary)
    : delimiter_(fmt::format("\r\n--{}", boundary)) {}

Result<std::vector<PartEvent>> MultipartReader::feed(std::string_view bytes) {
  held_ += bytes;
  std::string_view rest = held_;
  std::vector<PartEvent> events;
  for (bool more = true; more && place_ != Place::epilogue;) {
    HUTCH_LET(step,
              place_ == Place::headers ? take_headers(rest, events) : take_content(rest, events));
    more = step;
  }
  held_.erase(0, place_ == Place::epilogue ? npos : held_.size() - rest.size());
  return events;
}

Result<bool> MultipartReader::take_content(std::string_view& rest, std::vector<PartEvent>& events) {
  const auto found = rest.find(delimiter_);
  const auto certain =
      found != npos ? found : rest.size() - std::min(rest.size(), delimiter_.size());
  if (place_ == Place::content && certain != 0) {
    events.emplace_back(PartData{std::string{rest.substr(0, certain)}});
  }
  rest.remove_prefix(certain);
  if (found == npos || rest.size() < delimiter_.size() + 2) {
    return false;
  }
  rest.remove_prefix(delimiter_.size());
  if (!rest.starts_with("--") && !rest.starts_with("\r\n")) {
    return fail(Errc::invalid_argument, "The form's boundary occurs inside a part");
  }
  if (place_ == Place::content) {
    events.emplace_back(PartEnd{});
  }
  place_ = rest.starts_with("--") ? Place::epilogue : Place::headers;
  return true;
}

Result<bool> MultipartReader::take_headers(std::string_view& rest, std::vector<PartEvent>& events) {
  constexpr std::string_view blank_line = "\r\n\r\n";
  const auto end = rest.substr(0, max_part_header_bytes).find(blank_line);
  if (end == npos && rest.size() >= max_part_header_bytes) {
    return fail(Errc::invalid_argument, "A part's headers are longer than {} bytes",
                max_part_header_bytes);
  }
  if (end == npos) {
    return false;
  }
  HUTCH_LET(start, parse_part_headers(rest.substr(0, end)));
  events.emplace_back(std::move(start));
  rest.remove_prefix(end + blank_line.size());
  place_ = Place::content;
  return true;
}

Result<void> MultipartReader::finish() const {
  if (place_ != Place::epilogue) {
    return fail(Errc::invalid_argument, "The form ends before its closing boundary");
  }
  return {};
}

}  // namespace hutch::e2b
