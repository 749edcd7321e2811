#include <unistd.h>

#include <hutch/frontends/cli/commands/template.hpp>
#include <hutch/frontends/cli/commands/template_pull.hpp>
#include <hutch/frontends/cli/interrupts.hpp>
#include <hutch/frontends/cli/output.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::cli {
namespace {

Result<int> pull_template(const Arguments& arguments) {
  HUTCH_LET(max_bytes, arguments.size("--max-size"));
  HUTCH_LET(start, start_command_from(arguments));
  TemplateInfo info;
  HUTCH_TRY(with_pull_progress([&](PullOptions options) -> Result<void> {
    options.access.mirror = arguments.text("--mirror");
    options.start = start;
    options.max_bytes = max_bytes.value_or(options.max_bytes);
    HUTCH_LET(pulled,
              Templates{}.pull(arguments.text("REFERENCE"), arguments.text("NAME"), options));
    info = std::move(pulled);
    return {};
  }));
  return print_new_template("Pulled", info, arguments);
}

Subcommand describe_template_pull() {
  return {.name = "template pull",
          .summary = "Make a template from an image in a registry",
          .details =
              "It replaces any template of that name, and downloads only the layers that no "
              "template has. It needs skopeo, and uses the logins of 'docker login'.",
          .examples = {{"hutch template pull python python:3.12-slim", "Pull from Docker Hub"},
                       {"hutch run --image python:3.12-slim -- python3 --version",
                        "Or pull it on first use"}},
          .positionals = {{"NAME", "The template's name"},
                          {"REFERENCE", "The image: [HOST[:PORT]/]PATH[:TAG][@DIGEST]"}},
          .options =
              start_command_options() +
              std::vector<Option>{
                  {"--mirror", "HOST[:PORT]", "Try this registry before Docker Hub"},
                  {"--max-size", "SIZE", "Refuse an image that expands past this; 64G by default"}},
          .run = pull_template};
}

const Registration template_pull_command{[] { return std::vector{describe_template_pull()}; }};

}  // namespace

Result<void> with_pull_progress(const std::function<Result<void>(const PullOptions&)>& pull) {
  const Interrupts interrupts;
  ProgressLine progress;
  HUTCH_TRY(pull({.on_progress = progress.callback(), .stop = interrupts.token()}));
  if (interrupts.token().stop_requested()) {
    return fail(Errc::cancelled, "Interrupted");
  }
  return {};
}

void log_pull_notice(const LogRecord& record) {
  // A terminal's line of progress is still drawn.
  write_fully(STDERR_FILENO, ::isatty(STDERR_FILENO) != 0 ? "\n" : "");
  notice(record.message);
}

}  // namespace hutch::cli
