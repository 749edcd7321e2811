#include <cmath>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <vector>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/monty/message.hpp>
#include <hutch/providers/monty/protocol.hpp>
#include <hutch/providers/monty/value.hpp>

namespace hutch::monty {
namespace {

enum Kind : std::uint32_t {
  ellipsis = 1,
  none = 2,
  not_implemented = 3,
  boolean = 4,
  integer = 5,
  big_integer = 6,
  real = 7,
  string = 8,
  bytes = 9,
  list = 11,
  tuple = 12,
  named_tuple = 13,
  dict = 14,
  set = 15,
  frozen_set = 16,
  date = 17,
  time = 18,
  date_time = 19,
  time_delta = 20,
  time_zone = 21,
  exception = 22,
  type = 23,
  instance = 24,
  builtin = 26,
  path = 27,
  repr = 29,
  cycle = 30,
};

// The worker itself refuses to send a value that is nested half as deep.
constexpr std::size_t max_depth = 128;

// About CPython's 4,300 digits. Converting to decimal takes quadratic time.
constexpr std::size_t max_decimal_bytes = 1786;

std::string decimal(std::string_view magnitude) {
  constexpr std::uint64_t base = 1'000'000'000'000'000;
  std::vector<std::uint64_t> groups{0};
  for (const unsigned char byte : magnitude) {
    std::uint64_t carry = byte;
    for (auto& group : groups) {
      carry += group * 256;
      group = carry % base;
      carry /= base;
    }
    if (carry != 0) {
      groups.push_back(carry);
    }
  }
  auto text = std::to_string(groups.back());
  for (auto group = groups.rbegin() + 1; group != groups.rend(); ++group) {
    text += fmt::format("{:015}", *group);
  }
  return text;
}

std::string real_text(double number) {
  const auto text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string bytes_text(std::string_view data) {
  std::string text = "b'";
  for (const unsigned char byte : data) {
    if (byte >= ' ' && byte <= '~' && byte != '\\' && byte != '\'') {
      text += static_cast<char>(byte);
    } else {
      text += fmt::format("\\x{:02x}", byte);
    }
  }
  return text + "'";
}

std::string offset_text(std::uint64_t encoded) {
  const std::int64_t minutes = static_cast<std::int32_t>(encoded) / 60;
  return fmt::format("{}{:02}:{:02}", minutes < 0 ? '-' : '+', std::abs(minutes) / 60,
                     std::abs(minutes) % 60);
}

std::string date_text(const Message& fields) {
  return fmt::format("{:04}-{:02}-{:02}", fields.number(1), fields.number(2), fields.number(3));
}

std::string fraction_text(std::uint64_t microseconds) {
  return microseconds == 0 ? "" : fmt::format(".{:06}", microseconds);
}

// The hour's field is followed by the minute's, the second's, the fraction's and the offset's.
std::string time_text(const Message& fields, std::uint32_t hour) {
  const auto offset = fields.find_number(hour + 4);
  return fmt::format("{:02}:{:02}:{:02}{}{}", fields.number(hour), fields.number(hour + 1),
                     fields.number(hour + 2), fraction_text(fields.number(hour + 3)),
                     offset ? offset_text(*offset) : "");
}

std::string delta_text(const Message& fields) {
  const auto days = static_cast<std::int32_t>(fields.number(1));
  const auto seconds = fields.number(2);
  const auto* unit = days == 1 || days == -1 ? "day" : "days";
  return fmt::format("{}{}:{:02}:{:02}{}", days == 0 ? "" : fmt::format("{} {}, ", days, unit),
                     seconds / 3600, seconds / 60 % 60, seconds % 60,
                     fraction_text(fields.number(3)));
}

// A string, or the text of something that JSON has no form for. Nothing for what it has one for.
std::optional<std::string> as_text(const Message& value) {
  const auto kind = value.kind();
  const auto inner = value.child(kind);
  switch (kind) {
    case none:
    case boolean:
    case integer:
    case list:
    case tuple:
    case named_tuple:
    case dict:
    case set:
    case frozen_set:
    case instance:
      return std::nullopt;
    case real:
      return std::isfinite(value.real(kind)) ? std::nullopt
                                             : std::optional{real_text(value.real(kind))};
    case big_integer:
      if (inner.text(2).size() <= max_decimal_bytes) {
        return std::nullopt;
      }
      return fmt::format("<int of {} bytes>", inner.text(2).size());
    case string:
    case path:
    case repr:
      return std::string{inner.bytes()};
    case bytes:
      return bytes_text(inner.bytes());
    case ellipsis:
      return "Ellipsis";
    case not_implemented:
      return "NotImplemented";
    case date:
      return date_text(inner);
    case time:
      return time_text(inner, 1);
    case date_time:
      return date_text(inner) + 'T' + time_text(inner, 4);
    case time_delta:
      return delta_text(inner);
    case time_zone:
      return "UTC" + offset_text(inner.number(1));
    case exception:
      return fmt::format("{}({})", inner.text(1), inner.text(2));
    case type:
      return fmt::format("<class '{}'>", inner.text(1));
    case builtin:
      return fmt::format("<built-in function {}>", inner.bytes());
    case cycle:
      return std::string{inner.text(2)};
    default:
      return "<object>";
  }
}

// Throws `std::length_error` at its bounds.
class JsonWriter {
 public:
  /// A flat writer keeps to one line.
  explicit JsonWriter(bool flat) : flat_(flat) {}

  std::string text() && { return std::move(out_); }

  void write(const Message& value, std::size_t depth) {
    if (depth > max_depth || out_.size() > max_frame_bytes) {
      throw std::length_error{"value"};
    }
    if (const auto text = as_text(value)) {
      return write_string(*text);
    }
    const auto kind = value.kind();
    const auto inner = value.child(kind);
    switch (kind) {
      case none:
        return append("null");
      case boolean:
        return append(value.number(kind) != 0 ? "true" : "false");
      case integer:
        return append(std::to_string(protozero::decode_zigzag64(value.number(kind))));
      case big_integer:
        return append((inner.number(1) != 0 ? "-" : "") + decimal(inner.text(2)));
      case real:
        return append(real_text(value.real(kind)));
      case dict:
        return write_object(inner, depth);
      case instance:
        return write_object(inner.child(3), depth);
      default:
        return write_array(inner.repeated(kind == named_tuple ? 3 : 1), depth);
    }
  }

 private:
  void append(std::string_view text) { out_ += text; }

  void write_string(std::string_view text) {
    constexpr std::string_view special = "\"\\\b\f\n\r\t";
    constexpr std::string_view escapes = "\"\\bfnrt";
    out_ += '"';
    for (const char letter : text) {
      if (const auto index = special.find(letter); index != std::string_view::npos) {
        out_ += {'\\', escapes[index]};
      } else if (static_cast<unsigned char>(letter) < ' ') {
        out_ += fmt::format("\\u{:04x}", static_cast<int>(letter));
      } else {
        out_ += letter;
      }
    }
    out_ += '"';
    if (out_.size() > max_frame_bytes) {
      throw std::length_error{"value"};
    }
  }

  void write_array(Message::Repeated items, std::size_t depth) {
    write_each("[]", items, depth, [&](const Message& item) { write(item, depth + 1); });
  }

  void write_object(const Message& pairs, std::size_t depth) {
    write_each("{}", pairs.repeated(1), depth, [&](const Message& pair) {
      write_key(pair.child(1), depth + 1);
      out_ += ": ";
      write(pair.child(2), depth + 1);
    });
  }

  void write_key(const Message& key, std::size_t depth) {
    JsonWriter writer{true};
    writer.write(key, depth);
    if (writer.out_.starts_with('"')) {
      append(writer.out_);
    } else {
      write_string(writer.out_);
    }
  }

  template <class Write>
  void write_each(std::string_view brackets, Message::Repeated items, std::size_t depth,
                  Write write_one) {
    out_ += brackets[0];
    bool any = false;
    while (const auto item = items.next()) {
      append(!any ? "" : flat_ ? ", " : ",");
      break_line(depth + 1);
      write_one(Message{*item});
      any = true;
    }
    if (any) {
      break_line(depth);
    }
    out_ += brackets[1];
  }

  void break_line(std::size_t depth) {
    if (!flat_) {
      out_.append(1, '\n').append(2 * depth, ' ');
    }
  }

  bool flat_;
  std::string out_;
};

std::string print(const Message& value) {
  if (value.kind() == none || value.bytes().empty()) {
    return {};
  }
  if (auto text = as_text(value)) {
    return text->empty() || text->ends_with('\n') ? std::move(*text) : std::move(*text) + '\n';
  }
  JsonWriter writer{false};
  writer.write(value, 0);
  return std::move(writer).text() + '\n';
}

}  // namespace

Result<std::string> printed_value(std::string_view encoded) {
  try {
    return print(Message{encoded});
  } catch (const protozero::exception& error) {
    return fail(Errc::internal, "The final value is malformed: {}", error.what());
  } catch (const std::length_error&) {
    return fail(Errc::resource_exhausted,
                "The final value is too deep, or takes more than {} MiB. Print it instead",
                max_frame_bytes >> 20);
  }
}

}  // namespace hutch::monty
