// Runs during the build, to describe the subcommands: hutch-manual MAN_PAGE BASH_COMPLETION

#include <fstream>

#include <hutch/frontends/cli/lean/sandbox_options.hpp>
#include <hutch/frontends/cli/manual/manual.hpp>

hutch::ProviderBuilders hutch::cli::linked_providers() {
  return {};
}

int main(int argc, char** argv) {
  using namespace hutch::cli;
  const auto subcommands = registered_subcommands();
  const bool written = argc == 3 &&
                       (std::ofstream{argv[1]} << man_page(subcommands) << std::flush) &&
                       (std::ofstream{argv[2]} << bash_completion(subcommands) << std::flush);
  return written ? 0 : 1;
}
