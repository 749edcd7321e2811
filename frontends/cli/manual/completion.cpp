#include <map>

#include <fmt/core.h>

#include <hutch/frontends/cli/manual/manual.hpp>
#include <hutch/frontends/cli/parser.hpp>

namespace hutch::cli {
namespace {

/// The words that may follow each beginning of a command line: "", "template", "template import".
std::map<std::string, std::string> words_after(std::span<const Subcommand> subcommands) {
  std::map<std::string, std::string> words{{"", "--help --version"}};
  for (const Subcommand& subcommand : subcommands) {
    const auto space = subcommand.name.find(' ');
    const auto first = subcommand.name.substr(0, space);
    if (!words.contains(first)) {
      words[""] += " " + first;
    }
    if (space != std::string::npos) {
      words[first] += subcommand.name.substr(space);
    }
    for (const Option& option : subcommand.options + universal_options()) {
      words[subcommand.name] += " " + option.name;
    }
  }
  return words;
}

}  // namespace

std::string bash_completion(std::span<const Subcommand> subcommands) {
  std::string table;
  for (const auto& [beginning, words] : words_after(subcommands)) {
    table +=
        fmt::format("    ['hutch{}{}']='{}'\n", beginning.empty() ? "" : " ", beginning, words);
  }
  return fmt::format(R"sh(# shellcheck shell=bash
# Completes hutch's commands and options. Anything else is completed as a file's name.
_hutch() {{
  local -A after=(
{}  )
  local beginning=hutch word typed=${{COMP_WORDS[COMP_CWORD]}}
  COMPREPLY=()
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    [[ $word != -- ]] || return 0
    [[ ! ${{after["$beginning $word"]-}} ]] || beginning+=" $word"
  done
  if [[ $typed == -* || ${{after[$beginning]}} != *--json* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "${{after[$beginning]}}" -- "$typed")
  fi
}}
complete -o default -F _hutch hutch
)sh",
                     table);
}

}  // namespace hutch::cli
