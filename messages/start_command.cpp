#include <hutch/messages/command.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/start_command.hpp>

namespace hutch {

Result<void> validate(const StartCommand& start) {
  for (const std::string& shell : {start.command, start.ready}) {
    if (!shell.empty()) {
      HUTCH_TRY(validate(Command{.shell = shell}));
    }
  }
  if (start.ready_timeout <= Duration::zero()) {
    return fail(Errc::invalid_argument, "The ready check's timeout must be more than zero");
  }
  return {};
}

}  // namespace hutch
