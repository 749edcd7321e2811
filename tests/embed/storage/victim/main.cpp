// hutch-crash-victim STATE limited|plain DEED... prints a dot for each deed that Hutch has
// acknowledged, and then waits to be killed.

#include <unistd.h>

#include <cstdio>

#include <hutch/messages/fail.hpp>

#include "plan.hpp"

namespace hutch::test {
namespace {

Result<void> perform(const Runtime& runtime, const std::string& argument) {
  const auto deed = static_cast<Deed>(argument.at(0));
  const std::string number = argument.substr(2);
  if (deed == Deed::forget) {
    return runtime.checkpoints().remove(number);
  }
  HUTCH_LET(box, runtime.sandbox(argument.substr(1, 1)));
  switch (deed) {
    case Deed::create:
      HUTCH_TRY(box.spawn({.shell = "setsid sleep 300 & sleep 300"}));
      return {};
    case Deed::write:
      return box.files().write("file", content_for(number));
    case Deed::pause:
      HUTCH_TRY(box.start());
      return box.pause();
    case Deed::snapshot:
      HUTCH_TRY(box.snapshot(number));
      return {};
    case Deed::restore:
      return box.restore(number);
    default:
      return box.destroy();
  }
}

}  // namespace
}  // namespace hutch::test

int main(int argc, char** argv) {
  const std::vector<std::string> arguments{argv, argv + argc};
  const hutch::Runtime runtime{
      hutch::test::crash_options(arguments.at(1), arguments.at(2) == "limited")};
  for (std::size_t index = 3; index < arguments.size(); ++index) {
    if (const auto done = hutch::test::perform(runtime, arguments[index]); !done) {
      std::fprintf(stderr, "%s: %s\n", arguments[index].c_str(), done.error().message.c_str());
      return 1;
    }
    std::fputc('.', stdout);
    std::fflush(stdout);
  }
  constexpr unsigned patience_seconds = 120;
  ::sleep(patience_seconds);
  return 1;
}
