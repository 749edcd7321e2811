#include <ctime>
#include <optional>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/timestamp.hpp>

namespace hutch {
namespace {

using std::chrono::nanoseconds;
using std::chrono::seconds;

nanoseconds take_fraction(std::string_view& text) {
  nanoseconds fraction{};
  if (text.starts_with('.')) {
    nanoseconds place = seconds{1};
    for (text.remove_prefix(1); !text.empty() && text[0] >= '0' && text[0] <= '9';
         text.remove_prefix(1)) {
      place /= 10;
      fraction += (text[0] - '0') * place;
    }
  }
  return fraction;
}

std::optional<seconds> parse_offset(std::string_view text) {
  const std::string terminated{text};
  std::tm fields{};
  if (strptime(terminated.c_str(), "%z", &fields) != terminated.data() + terminated.size()) {
    return std::nullopt;
  }
  return seconds{fields.tm_gmtoff};
}

}  // namespace

std::string format_time(Time time) {
  const auto whole = std::chrono::floor<seconds>(time);
  const std::time_t count = whole.time_since_epoch().count();
  std::tm fields{};
  gmtime_r(&count, &fields);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", fields.tm_year + 1900,
                     fields.tm_mon + 1, fields.tm_mday, fields.tm_hour, fields.tm_min,
                     fields.tm_sec, std::chrono::floor<Duration>(time - whole).count());
}

Result<Time> parse_time(std::string_view text) {
  const std::string terminated{text};
  std::tm fields{};
  if (const char* end = strptime(terminated.c_str(), "%Y-%m-%dT%H:%M:%S", &fields)) {
    auto rest = text.substr(static_cast<std::size_t>(end - terminated.data()));
    const auto fraction = take_fraction(rest);
    const auto offset = parse_offset(rest);
    const int day = fields.tm_mday;
    const seconds local{timegm(&fields)};
    const auto limit = std::chrono::floor<seconds>(Time::duration::max()) - std::chrono::days{7};
    // timegm moves a day that the month lacks into the next month.
    if (offset && fields.tm_mday == day && std::chrono::abs(local) < limit) {
      return Time{local - *offset + fraction};
    }
  }
  return fail(Errc::invalid_argument, "'{}' is not a time; write one such as 2030-01-31T09:05:00Z",
              text);
}

}  // namespace hutch
