#include <hutch/frontends/cli/subcommand.hpp>

namespace hutch::cli {
namespace {

std::vector<Subcommand (*)()>& registry() {
  static std::vector<Subcommand (*)()> describers;
  return describers;
}

}  // namespace

Registration::Registration(Subcommand (*describe)()) {
  registry().push_back(describe);
}

std::vector<Subcommand> registered_subcommands() {
  std::vector<Subcommand> subcommands;
  for (const auto describe : registry()) {
    subcommands.push_back(describe());
  }
  return subcommands;
}

std::vector<Option> operator+(std::vector<Option> first, const std::vector<Option>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace hutch::cli
