#pragma once

#include <string_view>

#include <hutch/frontends/cli/subcommand.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::cli {

/// Prints a template that has just been made, with its notice. `verb` is a word such as "Imported".
Result<int> print_new_template(std::string_view verb, const TemplateInfo& info,
                               const Arguments& arguments);

}  // namespace hutch::cli
