#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include <nlohmann/json.hpp>

#include <hutch/embed/templates/building/dockerfile.hpp>
#include <hutch/embed/templates/building/words.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/byte_order_mark.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::building {
namespace {

constexpr std::string_view blanks = " \t";

constexpr std::array<std::string_view, 8> descriptive_instructions{
    "cmd", "entrypoint", "expose", "healthcheck", "label", "maintainer", "stopsignal", "volume"};

template <class... Args>
Failure malformed(fmt::format_string<Args...> format, Args&&... args) {
  return fail(Errc::invalid_argument, format, std::forward<Args>(args)...);
}

std::string_view without_leading(std::string_view text, std::string_view letters) {
  return text.substr(std::min(text.size(), text.find_first_not_of(letters)));
}

/// Removes the first word of `text`, and the blanks after it.
std::string_view take_first_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(blanks));
  text = without_leading(text.substr(word.size()), blanks);
  return word;
}

/// The strings of the form `["a", "b"]`, if the text has that form.
std::optional<std::vector<std::string>> json_strings(std::string_view text) {
  if (!text.starts_with('[')) {
    return std::nullopt;
  }
  const auto list = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!list.is_array() ||
      !std::all_of(list.begin(), list.end(), [](const auto& item) { return item.is_string(); })) {
    return std::nullopt;
  }
  return list.get<std::vector<std::string>>();
}

using Flags = std::map<std::string_view, std::string_view>;

/// Removes the `--name=value` words from the start of `text`.
Result<Flags> take_flags(std::string_view& text, std::initializer_list<std::string_view> known) {
  Flags flags;
  while (text.starts_with("--")) {
    const std::string_view word = take_first_word(text);
    const std::string_view name = word.substr(0, word.find('='));
    if (std::ranges::find(known, name) == known.end()) {
      return malformed("The option {} is not supported", name);
    }
    if (name.size() + 1 >= word.size() && name != "--link") {
      return malformed("Write the option as {}=VALUE", name);
    }
    flags[name] = word.substr(std::min(word.size(), name.size() + 1));
  }
  return flags;
}

struct Heredoc {
  InlineFile file{};
  /// As written, with the line that closes it.
  std::string lines{};
};

/// An instruction's words, apart from its heredocs.
struct WordsAndHeredocs {
  std::vector<std::string> words{};
  std::vector<Heredoc> heredocs{};
};

/// A script that names its interpreter has to be a file. /dev/shm is no part of the template.
std::string running_as_file(const InlineFile& script) {
  return fmt::format(
      "cat > /dev/shm/script <<'{0}' && chmod +x /dev/shm/script && exec /dev/shm/script\n{1}{0}\n",
      script.name, script.content);
}

class DockerfileParser {
 public:
  explicit DockerfileParser(std::string_view text) {
    text = without_byte_order_mark(text);
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find('\n'));
      lines_.push_back(trim_end(line, "\r"));
      text.remove_prefix(std::min(text.size(), line.size() + 1));
    }
  }

  Result<Recipe> parse() {
    if (auto read = read_all(); !read) {
      return fail(read.error().code, "Line {}: {}", line_, read.error().message);
    }
    if (!has_stage_) {
      return malformed("It has no FROM");
    }
    return std::move(recipe_);
  }

 private:
  Result<void> read_all() {
    HUTCH_TRY(read_directives());
    while (skip_comments()) {
      line_ = next_ + 1;
      HUTCH_TRY(add(join_continued_lines()));
    }
    return {};
  }

  Result<void> read_directives() {
    for (; next_ < lines_.size(); ++next_) {
      line_ = next_ + 1;
      const std::string_view line = trim(lines_[next_]);
      const auto equals = line.find('=');
      if (!line.starts_with('#') || equals == std::string_view::npos) {
        break;
      }
      const std::string name = to_lower(trim(line.substr(1, equals - 1)));
      const std::string_view value = trim(line.substr(equals + 1));
      if (name == "escape") {
        if (value != "\\" && value != "`") {
          return malformed("The escape character must be \\ or `");
        }
        recipe_.escape = value.front();
      } else if (name != "syntax" && name != "check") {
        break;
      }
    }
    return {};
  }

  /// Passes over empty lines too. Says whether a line is left.
  bool skip_comments() {
    for (; next_ < lines_.size(); ++next_) {
      if (const auto line = trim(lines_[next_]); !line.empty() && !line.starts_with('#')) {
        return true;
      }
    }
    return false;
  }

  std::string join_continued_lines() {
    std::string text;
    for (bool goes_on = true; goes_on && skip_comments();) {
      const std::string_view line = trim_end(lines_[next_++], blanks);
      goes_on = line.ends_with(recipe_.escape);
      text += line.substr(0, line.size() - (goes_on ? 1 : 0));
    }
    return std::string{trim(text)};
  }

  Result<void> add(const std::string& text) {
    std::string_view rest = text;
    const std::string_view written = take_first_word(rest);
    const std::string keyword = to_lower(written);
    const bool describes = std::ranges::count(descriptive_instructions, keyword) > 0;
    if (!describes) {
      HUTCH_LET(action, parse_action(keyword, written, rest));
      recipe_.steps.push_back({.action = std::move(action), .line = line_, .text = text});
    }
    has_stage_ = has_stage_ || keyword == "from";
    if (!has_stage_ && keyword != "arg") {
      return malformed("Only ARG may come before the first FROM");
    }
    return {};
  }

  Result<Action> parse_action(std::string_view keyword, std::string_view written,
                              std::string_view rest) {
    if (keyword == "from") {
      return parse_from(rest);
    }
    if (keyword == "run") {
      return parse_run(rest);
    }
    if (keyword == "copy" || keyword == "add") {
      return parse_copy(rest, keyword == "add");
    }
    if (keyword == "env") {
      return parse_env(rest);
    }
    if (keyword == "arg") {
      return parse_arg(rest);
    }
    if (keyword == "shell") {
      auto argv = json_strings(rest);
      if (!argv || argv->empty()) {
        return malformed(R"(SHELL takes a list, such as ["/bin/bash", "-c"])");
      }
      return SetShell{std::move(*argv)};
    }
    if (keyword != "workdir" && keyword != "user") {
      return malformed("The instruction '{}' is not supported", written.substr(0, 40));
    }
    if (rest.empty()) {
      return malformed("{} needs a value", written);
    }
    return keyword == "user" ? Action{SetUser{Word{rest}}} : Action{SetWorkdir{Word{rest}}};
  }

  Result<Action> parse_from(std::string_view rest) {
    HUTCH_LET(flags, take_flags(rest, {"--platform"}));
    const auto words = split_words(rest, recipe_.escape);
    if (words.size() != 1 && (words.size() != 3 || to_lower(words[1]) != "as")) {
      return malformed("FROM takes an image, and then perhaps AS and a name");
    }
    From from{.base = Word{words[0]},
              .stage_name = words.size() == 3 ? to_lower(words[2]) : "",
              .platform = Word{flags["--platform"]}};
    if (!from.stage_name.empty() && std::ranges::count(stage_names_, from.stage_name) > 0) {
      return malformed("An earlier stage is named '{}' too", from.stage_name);
    }
    stage_names_.push_back(from.stage_name);
    return from;
  }

  Result<Action> parse_run(std::string_view rest) {
    HUTCH_TRY(take_flags(rest, {}));
    auto argv = json_strings(rest);
    if (argv ? argv->empty() : rest.empty()) {
      return malformed("RUN needs a command");
    }
    if (argv) {
      return Run{.argv = std::move(*argv)};
    }
    HUTCH_LET(parts, read_heredocs(rest));
    if (parts.words.empty() && parts.heredocs.size() == 1) {
      const InlineFile& script = parts.heredocs.front().file;
      return Run{.shell = script.content.starts_with("#!") ? running_as_file(script)
                                                           : script.content + "\n"};
    }
    std::string shell{rest};
    shell += parts.heredocs.empty() ? "" : "\n";
    for (const Heredoc& heredoc : parts.heredocs) {
      shell += heredoc.lines;
    }
    return Run{.shell = std::move(shell)};
  }

  Result<Action> parse_copy(std::string_view rest, bool is_add) {
    HUTCH_LET(flags, is_add ? take_flags(rest, {"--chown", "--chmod", "--link"})
                            : take_flags(rest, {"--chown", "--chmod", "--link", "--from"}));
    auto listed = json_strings(rest);
    HUTCH_LET(parts, listed ? WordsAndHeredocs{.words = *listed} : read_heredocs(rest));
    if (parts.words.empty() || parts.words.size() + parts.heredocs.size() < 2) {
      return malformed("{} needs a source and a destination", is_add ? "ADD" : "COPY");
    }
    Copy copy{.sources = {parts.words.begin(), parts.words.end() - 1},
              .destination = parts.words.back(),
              .from = Word{flags["--from"]},
              .owner = Word{flags["--chown"]},
              .mode = Word{flags["--chmod"]},
              .unpacks = is_add};
    for (const Word& source : copy.sources) {
      if (source.find("://") != Word::npos || (is_add && source.starts_with("git@"))) {
        return malformed("Only local files can be added; download '{}' with RUN", source);
      }
    }
    for (Heredoc& heredoc : parts.heredocs) {
      copy.inline_files.push_back(std::move(heredoc.file));
    }
    return copy;
  }

  Result<Action> parse_env(std::string_view rest) const {
    const auto words = split_words(rest, recipe_.escape);
    if (words.size() > 1 && words[0].find('=') == std::string_view::npos) {
      return SetEnv{{{Word{words[0]}, Word{trim(rest.substr(words[0].size()))}}}};
    }
    SetEnv env;
    for (const std::string_view word : words) {
      if (const auto equals = word.find('='); equals != 0 && equals != std::string_view::npos) {
        env.variables.emplace_back(word.substr(0, equals), word.substr(equals + 1));
      }
    }
    if (words.empty() || env.variables.size() != words.size()) {
      return malformed("ENV takes NAME=VALUE; quote a value that has blanks");
    }
    return env;
  }

  Result<Action> parse_arg(std::string_view rest) const {
    DeclareArgs args;
    for (const std::string_view word : split_words(rest, recipe_.escape)) {
      const auto equals = word.find('=');
      auto& [name, value] = args.variables.emplace_back(word.substr(0, equals), std::nullopt);
      if (equals != std::string_view::npos) {
        value = word.substr(equals + 1);
      }
    }
    const auto is_nameless = [](const auto& variable) { return variable.first.empty(); };
    if (args.variables.empty() || std::ranges::any_of(args.variables, is_nameless)) {
      return malformed("ARG takes NAME or NAME=DEFAULT");
    }
    return args;
  }

  /// Takes the lines of each `<<NAME` in an instruction.
  Result<WordsAndHeredocs> read_heredocs(std::string_view rest) {
    WordsAndHeredocs parts;
    const auto words = split_words(rest, recipe_.escape);
    for (std::size_t index = 0; index < words.size(); ++index) {
      std::string_view name = without_leading(words[index], "0123456789");
      if (!name.starts_with("<<") || name.starts_with("<<<")) {
        parts.words.emplace_back(words[index]);
        continue;
      }
      const bool strips_tabs = name.starts_with("<<-");
      name.remove_prefix(strips_tabs ? 3 : 2);
      const bool stands_apart = name.empty() && index + 1 < words.size();
      name = stands_apart ? words[index + 1] : name;
      if (auto heredoc = read_heredoc(name, strips_tabs)) {
        parts.heredocs.push_back(std::move(*heredoc));
        index += stands_apart ? 1 : 0;
      } else if (stands_apart) {
        // It may be a shift, as in `$((1 << 4))`.
        parts.words.emplace_back(words[index]);
      } else {
        return malformed("No line closes the heredoc {}{}", words[index], near_miss(name));
      }
    }
    return parts;
  }

  /// Tells of a line that would close a heredoc but for its blanks.
  std::string near_miss(std::string_view written_name) const {
    const std::string_view name = trim_end(without_leading(written_name, "\"'\\"), "\"'");
    for (std::size_t index = next_; index < lines_.size() && !name.empty(); ++index) {
      if (trim(lines_[index]) == name) {
        return fmt::format("; remove the blanks around {} in line {}", name, index + 1);
      }
    }
    return "";
  }

  std::optional<Heredoc> read_heredoc(std::string_view written_name, bool strips_tabs) {
    Heredoc heredoc{.file = {.name = std::string{written_name}}};
    InlineFile& file = heredoc.file;
    const auto is_quote = [](char letter) {
      return letter == '"' || letter == '\'' || letter == '\\';
    };
    file.expands_variables = std::erase_if(file.name, is_quote) == 0;
    for (std::size_t index = next_; index < lines_.size() && !file.name.empty(); ++index) {
      const auto line = without_leading(lines_[index], strips_tabs ? "\t" : "");
      heredoc.lines.append(lines_[index]).push_back('\n');
      if (line == file.name) {
        next_ = index + 1;
        return heredoc;
      }
      file.content.append(line).push_back('\n');
    }
    return std::nullopt;
  }

  std::vector<std::string_view> lines_;
  /// The index of the next line to read, and the number of the current instruction's first.
  std::size_t next_ = 0;
  std::size_t line_ = 0;
  bool has_stage_ = false;
  std::vector<std::string> stage_names_;
  Recipe recipe_;
};

}  // namespace

Result<Recipe> parse_dockerfile(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return malformed("It holds NUL bytes; save it as UTF-8");
  }
  return DockerfileParser{text}.parse();
}

}  // namespace hutch::building
