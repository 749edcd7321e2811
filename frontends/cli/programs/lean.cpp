#include <hutch/frontends/cli/lean/sandbox_options.hpp>
#include <hutch/frontends/cli/program.hpp>

hutch::ProviderBuilders hutch::cli::linked_providers() {
  return standard_providers();
}

int main(int argc, char** argv) {
  return hutch::cli::run_program(hutch::cli::Program::lean, argc, argv);
}
