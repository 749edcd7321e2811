#include <hutch/frontends/cli/program.hpp>

int main(int argc, char** argv) {
  return hutch::cli::run_program(hutch::cli::Program::lean, argc, argv);
}
