#include <charconv>

#include <hutch/frontends/e2b/codecs/query.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/base64.hpp>
#include <hutch/platform/text/number.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::e2b {
namespace {

Result<Place> parse_token(std::string_view token) {
  const auto text = from_base64(token).value_or("");
  Place place;
  const auto read = std::from_chars(text.data(), text.data() + text.size(), place.milliseconds);
  if (read.ec != std::errc{} || *read.ptr != ':') {
    return fail(Errc::invalid_argument, "`nextToken` must be the X-Next-Token of an earlier page");
  }
  place.id = read.ptr + 1;
  return place;
}

}  // namespace

Result<std::optional<std::int64_t>> parse_count(std::string_view name,
                                                const std::optional<std::string>& text) {
  if (!text) {
    return std::nullopt;
  }
  const auto count = parse_number<std::int64_t>(*text).value_or(-1);
  if (count < 0) {
    return fail(Errc::invalid_argument, "`{}` must be a whole number that is not negative", name);
  }
  return count;
}

Metadata parse_metadata_filter(std::string_view text) {
  Metadata filter;
  for (const auto& [key, value] : http::parse_form(text)) {
    filter[percent_decode(key)] = percent_decode(value);
  }
  return filter;
}

Place::Place(Time created_at, std::string name)
    : milliseconds(std::chrono::floor<Duration>(created_at.time_since_epoch()).count()),
      id(std::move(name)) {}

Result<Paging> Paging::parse(const http::Request& request) {
  Paging paging;
  HUTCH_LET(limit, parse_count("limit", request.query("limit")));
  paging.limit = std::min(limit.value_or(max_page_items), max_page_items);
  if (paging.limit == 0) {
    return fail(Errc::invalid_argument, "`limit` must be at least 1");
  }
  const auto order = request.query("order").value_or("desc");
  if (order != "asc" && order != "desc") {
    return fail(Errc::invalid_argument, "`order` must be asc or desc");
  }
  paging.oldest_first = order == "asc";
  if (const auto token = request.query("nextToken"); token && !token->empty()) {
    HUTCH_LET(place, parse_token(*token));
    paging.after = std::move(place);
  }
  return paging;
}

http::Headers Paging::next_page(const Place& last) {
  return {{"X-Next-Token", to_base64(fmt::format("{}:{}", last.milliseconds, last.id))}};
}

}  // namespace hutch::e2b
