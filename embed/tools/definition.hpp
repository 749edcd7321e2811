#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <hutch/embed/tools/call.hpp>

namespace hutch::tools {

using Json = nlohmann::json;
using Answer = Pending<ToolResult>;

/// A capability that a tool cannot do without.
struct Need {
  std::string_view name{};
  bool Capabilities::*present = nullptr;
};

/// A member of a structured result.
struct Field {
  std::string_view name{};
  /// As JSON Schema names it.
  std::string_view type{};
  /// The members of each object in an array.
  std::vector<Field> items{};
};

struct Definition {
  std::string_view name{};
  std::string_view title{};
  std::string_view description{};
  Need need{};
  ToolEffect effect = ToolEffect::reads;
  std::vector<Parameter> parameters{};
  std::vector<Field> fields{};
  Answer (*run)(Call) = nullptr;
};

// One file in kinds/ each.
std::vector<Definition> command_tools();
std::vector<Definition> port_tools();
std::vector<Definition> file_tools();
std::vector<Definition> checkpoint_tools();
std::vector<Definition> computer_tools();

/// What `execute_command` is on a provider without processes.
Definition foreground_only(Definition execute);

/// Whether any provider has a tool of that name.
bool exists(std::string_view name);

/// A result in both its forms.
ToolResult result_of(std::string_view text, const Json& structured);

}  // namespace hutch::tools
