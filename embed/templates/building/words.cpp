#include <fnmatch.h>

#include <algorithm>
#include <optional>

#include <hutch/embed/templates/building/words.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::building {
namespace {

constexpr int max_nested_variables = 32;

bool is_in_name(char letter) {
  return letter == '_' || (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

/// `value` without its shortest or longest start or end that matches `pattern`.
std::string without_match(const std::string& value, const std::string& pattern, bool at_start,
                          bool longest) {
  for (std::size_t tried = 0; tried <= value.size(); ++tried) {
    const std::size_t size = longest ? value.size() - tried : tried;
    const std::string part = value.substr(at_start ? 0 : value.size() - size, size);
    if (::fnmatch(pattern.c_str(), part.c_str(), 0) == 0) {
      return value.substr(at_start ? size : 0, value.size() - size);
    }
  }
  return value;
}

class Expander {
 public:
  Expander(std::string_view text, const Env& variables, char escape, bool has_quotes)
      : rest_(text), variables_(variables), escape_(escape), has_quotes_(has_quotes) {}

  /// Reads up to `closer` and past it, or without one to the end.
  Result<std::string> read(std::optional<char> closer, int depth = 0) {
    const bool is_quoted = closer == '"' || !has_quotes_;
    std::string result;
    while (!rest_.empty() && rest_.front() != closer) {
      HUTCH_LET(piece, read_piece(is_quoted, depth));
      result += piece;
      if (result.size() > max_command_bytes) {
        return fail(Errc::invalid_argument, "A value is longer than 1 MiB");
      }
    }
    if (closer && !take(*closer)) {
      return fail(Errc::invalid_argument, "A closing {} is missing", *closer);
    }
    return result;
  }

 private:
  bool take(char wanted) {
    const bool found = rest_.starts_with(wanted);
    rest_.remove_prefix(found ? 1 : 0);
    return found;
  }

  std::string take_text(std::size_t size) {
    std::string text{rest_.substr(0, size)};
    rest_.remove_prefix(text.size());
    return text;
  }

  Result<std::string> read_piece(bool is_quoted, int depth) {
    if (take('$')) {
      return read_variable(depth + 1);
    }
    if (take(escape_)) {
      const bool escapes = !is_quoted || rest_.starts_with('$') || rest_.starts_with(escape_) ||
                           (has_quotes_ && rest_.starts_with('"'));
      return escapes ? take_text(1) : std::string(1, escape_);
    }
    if (!is_quoted && take('"')) {
      return read('"', depth);
    }
    if (!is_quoted && take('\'')) {
      std::string text = take_text(rest_.find('\''));
      if (!take('\'')) {
        return fail(Errc::invalid_argument, "A closing ' is missing");
      }
      return text;
    }
    return take_text(1);
  }

  Result<std::string> read_variable(int depth) {
    const bool has_braces = take('{');
    const std::string name = take_text(std::ranges::find_if_not(rest_, is_in_name) - rest_.begin());
    const auto found = variables_.find(name);
    std::string value = found == variables_.end() ? "" : found->second;
    if (!has_braces) {
      return name.empty() ? "$" : value;
    }
    if (!name.empty() && take('}')) {
      return value;
    }
    const bool has_colon = take(':');
    const std::string_view operators = has_colon ? "-+?" : "-+?#%";
    if (name.empty() || rest_.empty() || operators.find(rest_.front()) == std::string_view::npos ||
        depth > max_nested_variables) {
      return fail(Errc::invalid_argument, "Cannot expand what begins with '${{{}'", name);
    }
    const char operation = take_text(1).front();
    const bool longest = (operation == '#' || operation == '%') && take(operation);
    HUTCH_LET(operand, read('}', depth));
    const bool is_set = has_colon ? !value.empty() : found != variables_.end();
    switch (operation) {
      case '-':
        return is_set ? value : operand;
      case '+':
        return is_set ? operand : "";
      case '?':
        if (!is_set) {
          return fail(Errc::invalid_argument, "{}: {}", name,
                      operand.empty() ? "It is not set" : operand);
        }
        return value;
      default:
        return without_match(value, operand, operation == '#', longest);
    }
  }

  std::string_view rest_;
  const Env& variables_;
  char escape_;
  bool has_quotes_;
};

}  // namespace

std::vector<std::string_view> split_words(std::string_view text, char escape) {
  constexpr std::string_view blanks = " \t";
  std::vector<std::string_view> words;
  for (auto begin = text.find_first_not_of(blanks); begin != std::string_view::npos;) {
    std::size_t end = begin;
    std::optional<char> quote;
    for (; end < text.size() && (quote || blanks.find(text[end]) == std::string_view::npos);
         ++end) {
      if (text[end] == escape && quote != '\'') {
        ++end;
      } else if (text[end] == quote) {
        quote.reset();
      } else if (!quote && (text[end] == '"' || text[end] == '\'')) {
        quote = text[end];
      }
    }
    words.push_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(blanks, end);
  }
  return words;
}

Result<std::string> expand_word(std::string_view word, const Env& variables, char escape) {
  return Expander{word, variables, escape, true}.read(std::nullopt);
}

Result<std::string> expand_document(std::string_view text, const Env& variables) {
  return Expander{text, variables, '\\', false}.read(std::nullopt);
}

}  // namespace hutch::building
