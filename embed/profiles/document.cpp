// The one file that sees toml++. It is compiled in, so that no program pays for loading it.
#define TOML_HEADER_ONLY 1

// Some malformed files trip toml++ 3.3's assertions, though the code after them reports the error.
// With NDEBUG they would become assumptions, which is worse.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)

#include <algorithm>
#include <sstream>

#include <toml++/toml.h>

#include <hutch/embed/profiles/document.hpp>
#include <hutch/embed/profiles/encoding.hpp>
#include <hutch/embed/profiles/spelling.hpp>

namespace hutch::config {
namespace {

// No key is half as deep, so what lies below is refused by the key above it.
constexpr int max_depth = 12;

Value convert(const toml::node& node, std::string_view file, int depth);

std::vector<Value> convert_entries(const toml::table& table, std::string_view file, int depth) {
  std::vector<std::pair<const toml::key*, const toml::node*>> entries;
  for (const auto& entry : table) {
    entries.emplace_back(&entry.first, &entry.second);
  }
  std::sort(entries.begin(), entries.end(), [](const auto& left, const auto& right) {
    return left.first->source().begin < right.first->source().begin;
  });
  std::vector<Value> items;
  for (const auto& [key, node] : entries) {
    items.push_back(convert(*node, file, depth));
    items.back().key = key->str();
  }
  return items;
}

Value convert(const toml::node& node, std::string_view file, int depth) {
  Value value{.place = fmt::format("{}:{}", file, node.source().begin.line)};
  if (const auto* table = node.as_table()) {
    value.kind = Value::Kind::table;
    if (depth < max_depth) {
      value.items = convert_entries(*table, file, depth + 1);
    }
  } else if (const auto* array = node.as_array()) {
    value.kind = Value::Kind::array;
    for (const auto& item : *array) {
      value.items.push_back(convert(item, file, depth + 1));
    }
  } else if (const auto* text = node.as_string()) {
    value.text = text->get();
  } else if (const auto* boolean = node.as_boolean()) {
    value.kind = Value::Kind::boolean;
    value.text = boolean->get() ? "true" : "false";
  } else if (const auto* integer = node.as_integer()) {
    value.kind = Value::Kind::number;
    value.text = std::to_string(integer->get());
  } else if (const auto* real = node.as_floating_point()) {
    value.kind = Value::Kind::number;
    value.text = fmt::format("{:#}", real->get());
  } else {
    value.kind = Value::Kind::date;
  }
  return value;
}

std::string_view line_of(std::string_view text, std::size_t number) {
  for (; number > 1 && text.find('\n') != std::string_view::npos; --number) {
    text.remove_prefix(text.find('\n') + 1);
  }
  return trim(text.substr(0, text.find('\n')));
}

// The parser bounds the nesting of values, but a key's dotted parts can overflow its stack.
Result<void> check_dots(std::string_view text, std::string_view file) {
  constexpr std::size_t max_dots = 1000;
  std::size_t line = 1;
  std::size_t dots = 0;
  for (const char letter : text) {
    line += letter == '\n' ? 1 : 0;
    dots = letter == '\n' ? 0 : dots + (letter == '.' ? 1 : 0);
    if (dots > max_dots) {
      return fail(Errc::invalid_config, "{}:{}: the line has more than {} dots; split it", file,
                  line, max_dots);
    }
  }
  return {};
}

// The parser says what it expected. This guesses what the writer did.
std::string advice_on(std::string_view line, std::string_view complaint) {
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  if (complaint.find("redefine") != std::string_view::npos) {
    return "";
  }
  if (has("\u201c") || has("\u201d") || has("\u2018") || has("\u2019")) {
    return ". The line has curly quotes; write straight ones (\")";
  }
  if (has("\u00a0") || has("\u200b") || has("\ufeff")) {
    return ". The line has a no-break or invisible space; type it again";
  }
  if (complaint.find("escape") != std::string_view::npos) {
    return ". Put text with backslashes in single quotes";
  }
  if (line.starts_with("```")) {
    return ". Remove the Markdown fence from around the text";
  }
  if (line.starts_with(';') || line.starts_with("//")) {
    return ". Comments begin with #";
  }
  const auto sign = line.find('=');
  if (sign == std::string_view::npos) {
    return has(":") && !has("\"") ? ". The file is TOML: write key = \"value\"" : "";
  }
  const auto value = trim(line.substr(sign + 1, line.find('#', sign) - sign - 1));
  if (same_word(value, "true") || same_word(value, "false")) {
    return ". Write true and false in lower case";
  }
  if (!value.empty() && value.find_first_of("\"'[{") == std::string_view::npos) {
    return fmt::format(". Text needs quotes: {} = {}", trim(line.substr(0, sign)), quote(value));
  }
  return "";
}

}  // namespace

std::string_view describe(Value::Kind kind) {
  constexpr std::array names{"text", "a number", "a boolean", "a date", "an array", "a table"};
  return names.at(static_cast<std::size_t>(kind));
}

Result<Value> parse_document(std::string_view bytes, std::string_view file) {
  HUTCH_LET(text, decode_text(bytes, file));
  HUTCH_TRY(check_dots(text, file));
  try {
    return convert(toml::parse(text), file, 0);
  } catch (const toml::parse_error& error) {
    const auto line = error.source().begin.line;
    return fail(Errc::invalid_config, "{}:{}: {}{}", file, line, error.description(),
                advice_on(line_of(text, line), error.description()));
  }
}

std::string quote(std::string_view text) {
  std::ostringstream out;
  out << toml::toml_formatter{toml::value<std::string>{text},
                              toml::format_flags::allow_unicode_strings};
  return std::move(out).str();
}

std::string quote_key(std::string_view name) {
  const auto is_bare = [](char letter) {
    const auto lower = letter | ('a' - 'A');
    return (lower >= 'a' && lower <= 'z') || (letter >= '0' && letter <= '9') || letter == '_' ||
           letter == '-';
  };
  return !name.empty() && std::all_of(name.begin(), name.end(), is_bare) ? std::string{name}
                                                                         : quote(name);
}

}  // namespace hutch::config
