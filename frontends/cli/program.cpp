#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <span>

#include <hutch/frontends/cli/help.hpp>
#include <hutch/frontends/cli/interrupts.hpp>
#include <hutch/frontends/cli/output.hpp>
#include <hutch/frontends/cli/program.hpp>
#include <hutch/frontends/cli/subcommand.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/own_programs.hpp>

namespace hutch::cli {
namespace {

using Words = std::span<const std::string>;

/// The lean program's arguments. Null in the full one.
char** arguments_to_hand_over = nullptr;

/// Keeps the next files opened from taking the place of a closed stdin, stdout or stderr. Opened
/// for reading, a stand-in still refuses writes.
void fill_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) {
      ::open("/dev/null", O_RDONLY);
    }
  }
}

bool is_help(std::string_view word) {
  return word == "--help" || word == "-h" || word == "help";
}

/// Removes the leading words that mean the same after the subcommand, as in `hutch --json ls` and
/// `hutch help run`.
std::vector<std::string> take_leading_options(Words& words) {
  std::vector<std::string> options;
  for (; !words.empty() && (words[0] == "--json" || is_help(words[0])); words = words.subspan(1)) {
    options.emplace_back(is_help(words[0]) ? "--help" : "--json");
  }
  return options;
}

/// Whether the subcommand's stdout carries a protocol, so that no error may be printed there. This
/// goes by name, because the lean program does not have that subcommand.
bool speaks_on_stdout(Words words) {
  take_leading_options(words);
  return !words.empty() && words[0] == "mcp";
}

Result<int> print_help(std::string_view text) {
  HUTCH_TRY(print(text));
  return 0;
}

Result<int> run_subcommand(const Subcommand& subcommand, std::vector<std::string> leading,
                           Words words, bool& json) {
  leading.insert(leading.end(), words.begin(), words.end());
  const auto arguments = parse_arguments(subcommand, leading);
  if (!arguments) {
    return fail(Errc::invalid_argument, "{}. See 'hutch {} --help'", arguments.error().message,
                subcommand.name);
  }
  json = arguments->json();
  return arguments->has("--help") ? print_help(help_of(subcommand)) : subcommand.run(*arguments);
}

Result<int> dispatch(Words words, bool& json) {
  const auto leading = take_leading_options(words);
  const std::string first = words.empty() ? "" : words[0];
  const std::string second = words.size() > 1 ? words[1] : "";
  if (first == "--version") {
    return print_help(json ? R"({"version":")" HUTCH_VERSION "\"}\n" : "hutch " HUTCH_VERSION "\n");
  }
  const auto subcommands = registered_subcommands();
  const auto prefix = first + " ";
  std::vector<Subcommand> family;
  for (const Subcommand& subcommand : subcommands) {
    if (subcommand.name == first) {
      return run_subcommand(subcommand, leading, words.subspan(1), json);
    }
    if (subcommand.name == prefix + second) {
      return run_subcommand(subcommand, leading, words.subspan(2), json);
    }
    if (subcommand.name.starts_with(prefix)) {
      family.push_back(subcommand);
    }
  }
  HUTCH_TRY(need_full_program());
  if (words.empty()) {
    return print_help(overview(subcommands));
  }
  if (family.empty()) {
    return fail(Errc::invalid_argument, "There is no command '{}'. See 'hutch --help'", first);
  }
  if (second.empty() || is_help(second)) {
    return print_help(family_help(first, family));
  }
  return fail(Errc::invalid_argument, "There is no command '{0} {1}'. See 'hutch {0} --help'",
              first, second);
}

}  // namespace

int run_program(Program program, int argc, char** argv) {
  arguments_to_hand_over = program == Program::lean ? argv : nullptr;
  fill_standard_descriptors();
  // SIGPIPE must not end the program before it has cleaned up. A handler is used because child
  // processes would inherit SIG_IGN.
  std::signal(SIGPIPE, [](int) {});

  const std::vector<std::string> words{argv + std::min(argc, 1), argv + argc};
  bool json = asks_for_json(words);
  const auto status = guarded("Hutch", [&] { return dispatch(words, json); });
  if (!status && ending_signal() == 0) {
    report(status.error(), json && !speaks_on_stdout(words));
  }
  if (const int number = ending_signal(); number != 0) {
    std::signal(number, SIG_DFL);
    std::raise(number);
    return 128 + number;
  }
  return status.value_or(error_status);
}

Result<void> need_full_program() {
  if (arguments_to_hand_over == nullptr) {
    return {};
  }
  std::error_code error;
  const auto directory = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  if (error) {
    return system_failure(error.value(), "Cannot find this program through /proc/self/exe");
  }
  // In the build tree, the full program is in the same directory as this one.
  auto path = directory / "hutch-full";
  if (::access(path.c_str(), F_OK) != 0) {
    path = own_programs_directory() / "hutch-full";
  }
  ::execv(path.c_str(), arguments_to_hand_over);
  const int number = errno;
  return system_failure(number, "Hutch is not fully installed. Cannot run " + path.string());
}

}  // namespace hutch::cli
