#include <unistd.h>

#include <filesystem>

#include <hutch/embed/runtime.hpp>
#include <hutch/embed/strict_start.hpp>
#include <hutch/frontends/cli/interrupts.hpp>
#include <hutch/frontends/cli/lean/sandbox_options.hpp>
#include <hutch/frontends/cli/output.hpp>
#include <hutch/frontends/http/message.hpp>
#include <hutch/frontends/mcp/stdio.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/providers/storage/name_hash.hpp>
#include <hutch/providers/storage/state_directory.hpp>

namespace hutch::cli {
namespace {

namespace fs = std::filesystem;

/// A runtime locks its state directory, so each kept session has one of its own.
Result<fs::path> directory_of(const std::string& session, const Arguments& arguments) {
  constexpr std::size_t max_readable_bytes = 100;
  HUTCH_TRY(validate_id("session's id", session));
  HUTCH_LET(state, arguments.has("--state-dir") ? fs::absolute(arguments.text("--state-dir"))
                                                : default_state_directory());
  const auto name = http::percent_encode(session);
  const bool readable = name.size() <= max_readable_bytes && !name.starts_with('.');
  return state / "mcp" / (readable ? name : "@" + storage::name_hash(session));
}

/// As under `hutch run`, a mount that fails is an error, and not an empty directory.
SessionCallback with_all_mounts(const Profiles& profiles) {
  return [build = profiles.callback()](const SessionContext& session) -> Result<SandboxSpec> {
    HUTCH_LET(spec, build(session));
    spec.provider = needing_all_mounts(std::move(spec.provider));
    return std::move(spec);
  };
}

/// A kept session goes back to its first profile, so the options of another would be ignored.
SessionCallback with_profile(std::string name, SessionCallback build) {
  return [name = std::move(name),
          build = std::move(build)](const SessionContext& session) -> Result<SandboxSpec> {
    if (!session.profile.empty() && session.profile != name) {
      return fail(
          Errc::invalid_argument,
          "The session '{0}' was made with the profile '{1}', not '{2}'. Give --profile {1}, "
          "or name another session",
          session.id, session.profile, name);
    }
    return build(session);
  };
}

void log_to_stderr(const LogRecord& record) {
  if (record.level >= LogLevel::warning) {
    notice(record.message);
  }
}

Result<int> serve_mcp(const Arguments& arguments) {
  HUTCH_LET(profiles, profiles_from(arguments));
  const bool keep = arguments.has("--session");
  if (!keep && arguments.has("--state-dir")) {
    return fail(Errc::invalid_argument, "--state-dir needs --session; else nothing is kept");
  }
  const auto session = keep ? arguments.text("--session") : "mcp";
  HUTCH_LET(directory, keep ? directory_of(session, arguments) : fs::path{});
  HUTCH_TRY(prepare_default_profile(profiles));

  const Interrupts interrupts;
  const Runtime runtime{
      {.sandbox = with_profile(profiles.default_profile()->name, with_all_mounts(profiles)),
       .state_directory = directory,
       .log = log_to_stderr}};
  HUTCH_LET(box, runtime.sandbox(session));
  if (::isatty(STDIN_FILENO) != 0) {
    notice("waiting for an MCP client's messages on stdin. See 'hutch mcp --help'");
  }
  HUTCH_LET(unanswered, mcp::serve_stdio(box, interrupts.token()));
  if (unanswered > 0) {
    notice(fmt::format("the end of stdin cancelled {} {}. Keep it open until the answers come",
                       unanswered, unanswered == 1 ? "call" : "calls"));
  }
  forget_ending_signal();
  return 0;
}

Subcommand describe_mcp() {
  const std::vector<Option> options{
      {"--session", "NAME", "Keep the sandbox's files under this name, for the next time"},
      {"--state-dir", "DIR", "Keep that session beneath this directory"},
  };
  return {
      .name = "mcp",
      .summary = "Give an MCP client a sandbox's tools, over stdin and stdout",
      .details =
          "Name this command in an MCP client's settings. The model gets a shell, background "
          "processes, files and checkpoints. It needs no server. The sandbox starts on first use, "
          "and is destroyed when the client leaves, unless --session keeps it. It has no network "
          "and none of your files or variables unless you grant them.",
      .examples = {{"hutch mcp"},
                   {"hutch mcp --project ~/app --host-tools",
                    "Let the model work on a project, with your toolchains."},
                   {"hutch mcp --session notes --allow example.org",
                    "Keep its files, and let it reach one host."}},
      .options = options + sandbox_options(),
      .run = serve_mcp,
  };
}

const Registration mcp_command{describe_mcp};

}  // namespace
}  // namespace hutch::cli
