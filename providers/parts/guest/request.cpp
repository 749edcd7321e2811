#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/guest/image.hpp>
#include <hutch/providers/parts/guest/protocol.hpp>
#include <hutch/providers/parts/guest/request.hpp>

namespace hutch::guest {
namespace {

void add_arguments(const Command& command, Run& run, std::string& text) {
  const auto add = [&](std::string_view argument) {
    text.append(argument).push_back('\0');
    ++run.arguments;
  };
  if (command.argv.empty()) {
    add("/bin/sh");
    add("-c");
    // Without this, the shell would take text that begins with a dash for options.
    add("--");
    add(command.shell);
  }
  for (const auto& argument : command.argv) {
    add(argument);
  }
}

bool means_own_user(const std::string& user, const CommandDefaults& defaults) {
  const auto own = defaults.own_users_env.find("USER");
  return user.empty() || (own != defaults.own_users_env.end() && user == own->second) ||
         (defaults.root_is_own_user && (user == "root" || user == "0"));
}

void add_variables(const Command& command, const CommandDefaults& all, Run& run,
                   std::string& text) {
  const Env& defaults = all.env;
  const auto add = [&](std::string_view name, std::string_view value) {
    text.append(name).append("=").append(value).push_back('\0');
    ++run.variables;
  };
  for (const auto& [name, value] : defaults) {
    if (!command.env.contains(name)) {
      add(name, value);
    }
  }
  for (const auto& [name, value] :
       means_own_user(command.user, all) ? all.own_users_env : all.other_users_env) {
    if (!defaults.contains(name) && !command.env.contains(name)) {
      add(name, value);
    }
  }
  for (const auto& [name, value] : command.env) {
    add(name, value);
  }
  if (command.terminal && !defaults.contains("TERM") && !command.env.contains("TERM")) {
    add("TERM", "xterm-256color");
  }
}

enum Direction : std::uint8_t { from_command = 0, to_command = 1 };

// Attaches the command's end of a new pipe and leaves the runtime's in `ours`.
Result<void> add_pipe(Direction direction, const CommandDefaults& defaults, Request& request,
                      Fd& ours) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
    return system_failure(errno, "Cannot make a pipe for the command");
  }
  ours.reset(ends[direction]);
  request.attached.emplace_back(ends[1 - direction]);
  // Reopening a pipe, as `echo >/dev/stderr` does, takes a permission. It has no other name.
  if (::fcntl(ours.get(), F_SETFL, O_NONBLOCK) != 0 ||
      (defaults.has_other_ids && ::fchmod(ours.get(), DEFFILEMODE) != 0)) {
    return system_failure(errno, "Cannot set up a pipe for the command");
  }
  return {};
}

Result<void> add_streams(const Command& command, const CommandDefaults& defaults, Run& run,
                         Request& request) {
  if (command.terminal) {
    run.flags |= Run::on_terminal;
    run.columns = command.terminal->columns;
    run.rows = command.terminal->rows;
    return {};
  }
  HUTCH_TRY(add_pipe(from_command, defaults, request, request.out));
  HUTCH_TRY(add_pipe(from_command, defaults, request, request.err));
  if (command.open_stdin) {
    run.flags |= Run::has_stdin;
    HUTCH_TRY(add_pipe(to_command, defaults, request, request.in));
  }
  return {};
}

}  // namespace

std::string resolve_directory(const std::string& base, const std::string& path) {
  if (path.empty()) {
    return base;
  }
  return path.starts_with('/') ? path : base + (base.ends_with('/') ? "" : "/") + path;
}

std::string user_to_send(const std::string& user, const CommandDefaults& defaults) {
  return means_own_user(user, defaults) ? defaults.own_user : user;
}

Failure user_failure(int error, const std::string& user, const CommandDefaults& defaults) {
  if (error == ENOTSUP) {
    return fail(Errc::feature_not_supported, "The sandbox cannot act as '{}', because {}", user,
                defaults.why_one_user);
  }
  return fail(Errc::invalid_argument, "The sandbox has no user{} '{}'",
              user.find(':') != std::string::npos ? " and group" : "", user);
}

Result<Request> make_request(const Launch& launch, const CommandDefaults& defaults) {
  const Command& command = launch.command;
  Request request{.directory = resolve_directory(defaults.working_directory, command.cwd),
                  .user = command.user};
  Run run{.flags = launch.report_start ? Run::report_start : 0};
  if (defaults.max_file_size) {
    run.max_file_size = defaults.max_file_size().value_or(no_limit);
  }
  HUTCH_TRY(add_streams(command, defaults, run, request));

  std::string text;
  text.reserve(512);
  text.append(request.directory).push_back('\0');
  text.append(user_to_send(command.user, defaults)).push_back('\0');
  add_arguments(command, run, text);
  add_variables(command, defaults, run, text);
  if (text.size() > max_inline_text) {
    HUTCH_LET(file, sealed_file("hutch-command", text, false));
    request.attached.push_back(std::move(file));
    text.clear();
  }
  request.packet = encode(run, text);
  return request;
}

}  // namespace hutch::guest
