// An agent's side of the tools: describe them to a model, and carry out the calls that it makes.

#include <iostream>
#include <string>
#include <vector>

#include <hutch/embed/tools/tools.hpp>
#include <hutch/hutch.hpp>

struct ToolUse {
  std::string name;
  std::string arguments;
};

int main() {
  hutch::Runtime runtime{{.sandbox = [](const hutch::SessionContext& session) {
    return hutch::local_sandbox({.id = session.id});
  }}};
  const hutch::Tools tools{runtime.sandbox("chat-42").value()};

  // A model's API takes each tool's name, description and input_schema.
  for (const hutch::Tool& tool : tools.list()) {
    std::cout << tool.name << ": " << tool.title << "\n";
  }

  // These stand in for what a model would ask. It gets the text back, or else the error's message.
  const std::vector<ToolUse> uses{
      {"write_file", R"json({"path": "answer.py", "content": "print(6 * 9)"})json"},
      {"edit_file", R"({"path": "answer.py", "old_string": "9", "new_string": "7"})"},
      {"execute_command", R"({"cmd": "python3 answer.py"})"},
      {"execute_command", R"({"command": "python3 answer.py"})"},
  };
  for (const ToolUse& use : uses) {
    const auto result = tools.call(use.name, use.arguments);
    std::cout << (result ? result->text : result.error().message) << "\n";
  }
}
