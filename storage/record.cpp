#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/number.hpp>
#include <hutch/storage/record.hpp>

// A record is the line "hutch-KIND VERSION", then "KEY SIZE", a newline, the value and a newline
// for each field, and last the line "end CHECKSUM".

namespace hutch::storage {
namespace {

/// The last line, with the FNV-1a hash of all before it.
std::string seal_of(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) {
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  }
  return fmt::format("end {:016x}\n", hash);
}

struct Heading {
  std::string_view word{};
  std::int64_t number = 0;
};

/// Takes a line of a word and a number off the front.
std::optional<Heading> take_heading(std::string_view& rest) {
  const std::size_t space = rest.find(' ');
  const std::size_t end = rest.find('\n');
  if (end == std::string_view::npos || space > end) {
    return std::nullopt;
  }
  const auto number = parse_number<std::int64_t>(rest.substr(space + 1, end - space - 1));
  if (!number || *number < 0) {
    return std::nullopt;
  }
  const Heading heading{.word = rest.substr(0, space), .number = *number};
  rest.remove_prefix(end + 1);
  return heading;
}

}  // namespace

Result<Record> Record::decode(std::string_view bytes, RecordFormat format, std::string_view what) {
  const auto damaged = [&] { return fail(Errc::invalid_config, "{} is damaged", what); };
  std::string_view rest = bytes;
  const auto header = take_heading(rest);
  if (!header || header->word != fmt::format("hutch-{}", format.kind)) {
    return damaged();
  }
  if (header->number > format.version) {
    return fail(Errc::invalid_config,
                "{} has format {}, which is newer than this Hutch's {}; upgrade Hutch", what,
                header->number, format.version);
  }
  const std::size_t seal_size = seal_of({}).size();
  if (rest.size() < seal_size ||
      !bytes.ends_with(seal_of(bytes.substr(0, bytes.size() - seal_size)))) {
    return damaged();
  }
  rest.remove_suffix(seal_size);
  Record record;
  while (!rest.empty()) {
    const auto field = take_heading(rest);
    if (!field || static_cast<std::uint64_t>(field->number) >= rest.size()) {
      return damaged();
    }
    const auto size = static_cast<std::size_t>(field->number);
    record.add(field->word, rest.substr(0, size));
    rest.remove_prefix(size + 1);
  }
  return record;
}

std::string Record::encode(RecordFormat format) const {
  std::string bytes = fmt::format("hutch-{} {}\n", format.kind, format.version);
  for (const auto& [key, value] : fields_) {
    bytes += fmt::format("{} {}\n{}\n", key, value.size(), value);
  }
  return bytes + seal_of(bytes);
}

void Record::add(std::string_view key, std::string_view value) {
  fields_.emplace_back(key, value);
}

void Record::add_number(std::string_view key, std::int64_t value) {
  add(key, std::to_string(value));
}

void Record::add_time(std::string_view key, Time value) {
  add_number(key, std::chrono::nanoseconds{value.time_since_epoch()}.count());
}

void Record::add_map(std::string_view key, const std::map<std::string, std::string>& values) {
  for (const auto& [name, value] : values) {
    add(key, name);
    add(key, value);
  }
}

const std::string* Record::find(std::string_view key) const {
  for (const auto& [name, value] : fields_) {
    if (name == key) {
      return &value;
    }
  }
  return nullptr;
}

std::string Record::text(std::string_view key) const {
  const std::string* value = find(key);
  return value != nullptr ? *value : std::string{};
}

std::optional<std::int64_t> Record::number(std::string_view key) const {
  return parse_number<std::int64_t>(text(key));
}

std::optional<Time> Record::time(std::string_view key) const {
  const auto count = number(key);
  if (!count) {
    return std::nullopt;
  }
  return Time{std::chrono::duration_cast<Time::duration>(std::chrono::nanoseconds{*count})};
}

std::vector<std::string> Record::list(std::string_view key) const {
  std::vector<std::string> values;
  for (const auto& [name, value] : fields_) {
    if (name == key) {
      values.push_back(value);
    }
  }
  return values;
}

std::map<std::string, std::string> Record::map(std::string_view key) const {
  const auto values = list(key);
  std::map<std::string, std::string> pairs;
  for (std::size_t index = 0; index + 1 < values.size(); index += 2) {
    pairs[values[index]] = values[index + 1];
  }
  return pairs;
}

}  // namespace hutch::storage
