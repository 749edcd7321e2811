#include <nlohmann/json.hpp>

#include <hutch/frontends/cli/interrupts.hpp>
#include <hutch/frontends/cli/lean/host_checks.hpp>
#include <hutch/frontends/cli/output.hpp>
#include <hutch/frontends/cli/subcommand.hpp>
#include <hutch/frontends/json/write.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::cli {
namespace {

std::string_view status_of(const Finding& finding) {
  if (finding.outcome) {
    return "ok";
  }
  return finding.need == Need::required ? "failed" : "missing";
}

const std::string& message_of(const Finding& finding) {
  return finding.outcome ? *finding.outcome : finding.outcome.error().message;
}

Result<int> doctor(const Arguments& arguments) {
  const Interrupts interrupts;
  bool usable = true;
  bool complete = true;
  Json checks = Json::array();
  const auto found = [&](const Finding& finding) {
    usable = usable && (finding.outcome || finding.need == Need::optional);
    complete = complete && finding.outcome;
    checks.push_back(
        {{"name", finding.name}, {"status", status_of(finding)}, {"message", message_of(finding)}});
    if (!arguments.json() && ending_signal() == 0) {
      // The last line fails too if this one does, and reports it.
      (void)print_line(
          fmt::format("{:<8} {:<14} {}", status_of(finding), finding.name, message_of(finding)));
    }
  };
  check_host(found, interrupts.token());
  if (interrupts.token().stop_requested()) {
    return fail(Errc::cancelled, "Interrupted");
  }
  if (arguments.json()) {
    HUTCH_TRY(print_line(json_text(Json{{"ok", usable}, {"checks", checks}})));
  } else if (!usable) {
    HUTCH_TRY(print_line("\nLocal sandboxes do not work here until what failed is cured."));
  } else {
    HUTCH_TRY(print_line(complete
                             ? "\nEverything works."
                             : "\nLocal sandboxes work, without the features marked missing."));
  }
  return usable ? 0 : 1;
}

Subcommand describe_doctor() {
  return {
      .name = "doctor",
      .summary = "Try what Hutch needs from this machine, and name each cure",
      .details =
          "Exits 1 if local sandboxes do not work. A feature that is marked missing, such as "
          "memory limits, fails only the sandboxes that ask for it.",
      .examples = {{"hutch doctor"}, {"hutch doctor --json"}},
      .run = doctor,
  };
}

const Registration doctor_command{describe_doctor};

}  // namespace
}  // namespace hutch::cli
