#pragma once

#include <string_view>

#include <hutch/embed/profiles/profiles.hpp>
#include <hutch/frontends/cli/subcommand.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::cli {

/// `--start`, `--ready` and `--ready-timeout`.
std::vector<Option> start_command_options();
Result<StartCommand> start_command_from(const Arguments& arguments);

/// Its default profile has what the flags grant the steps that make a template: `--allow`,
/// `--mount` and the limits, which are read as `hutch run` reads them.
Result<Profiles> step_profiles_from(const Arguments& arguments);

/// Prints a template that has just been made, with its notice. `verb` is a word such as "Imported".
Result<int> print_new_template(std::string_view verb, const TemplateInfo& info,
                               const Arguments& arguments);

}  // namespace hutch::cli
