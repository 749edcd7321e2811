#include <algorithm>
#include <optional>
#include <string_view>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/utf8.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/monty/source.hpp>

namespace hutch::monty {
namespace {

constexpr std::string_view blanks = " \t\r\n";

std::string_view take_word(std::string_view& text) {
  const auto word = text.substr(0, text.find_first_of(blanks));
  text = trim(text.substr(word.size()));
  return word;
}

bool names_python(std::string_view word) {
  return word == "python" || word == "python3";
}

bool is_python_label(std::string_view written) {
  const auto label = to_lower(written);
  return label.empty() || label == "py" || names_python(label);
}

std::string_view without_fence(std::string_view source) {
  const auto text = trim(source);
  const auto fence = text.substr(0, text.find_first_not_of('`'));
  const auto line_end = text.find('\n');
  if (fence.size() < 3 || line_end == std::string_view::npos || !text.ends_with(fence)) {
    return source;
  }
  const auto label = trim(text.substr(fence.size(), line_end - fence.size()));
  if (!is_python_label(label)) {
    return source;
  }
  return text.substr(line_end + 1, text.size() - fence.size() - line_end - 1);
}

// The value of one shell word, or nothing if only a real shell could work it out.
std::optional<std::string> unquote(std::string_view word) {
  constexpr std::string_view expansions = "$`";
  constexpr std::string_view separators = " \t\r\n;&|<>()";
  constexpr std::string_view escapable = "$`\"\\";
  std::string value;
  char quote = 0;
  for (std::size_t at = 0; at < word.size(); ++at) {
    const char letter = word[at];
    const auto among = [](std::string_view set, char one) { return set.find(one) != set.npos; };
    if (quote != 0 ? letter == quote : among("'\"", letter)) {
      quote = quote != 0 ? '\0' : letter;
    } else if (quote != '\'' && letter == '\\' && at + 1 < word.size() &&
               (quote == 0 || among(escapable, word[at + 1]))) {
      value += word[++at];
    } else if ((quote != '\'' && among(expansions, letter)) ||
               (quote == 0 && among(separators, letter))) {
      return std::nullopt;
    } else {
      value += letter;
    }
  }
  return quote == 0 ? std::optional{value} : std::nullopt;
}

Failure refuse_arguments() {
  return fail(Errc::invalid_argument,
              "Monty runs Python source, and has no programs, shell or arguments. Give the source "
              "as the whole command, or as python3 -c SOURCE with nothing after it");
}

Result<std::string> from_shell_text(std::string_view text) {
  auto rest = trim(text);
  if (!names_python(take_word(rest)) || take_word(rest) != "-c" || rest.empty()) {
    return std::string{text};
  }
  if (auto source = unquote(rest)) {
    return std::move(*source);
  }
  return refuse_arguments();
}

Result<std::string> from_argv(const std::vector<std::string>& argv) {
  if (argv.size() == 1) {
    return from_shell_text(argv[0]);
  }
  if (argv.size() == 3 && names_python(argv[0]) && argv[1] == "-c") {
    return argv[2];
  }
  return refuse_arguments();
}

}  // namespace

Result<std::string> python_source(const Command& command) {
  if (!command.env.empty()) {
    return fail(Errc::invalid_argument,
                "Monty has no environment variables, so env cannot set '{}'. Put the value in the "
                "source instead",
                command.env.begin()->first);
  }
  if (!command.cwd.empty()) {
    return fail(Errc::invalid_argument,
                "Monty has no files, and so no working directory. Leave cwd out");
  }
  HUTCH_LET(source,
            command.argv.empty() ? from_shell_text(command.shell) : from_argv(command.argv));
  if (!is_utf8(source)) {
    return fail(Errc::invalid_argument, "The Python source is not valid UTF-8");
  }
  return std::string{without_fence(source)};
}

}  // namespace hutch::monty
