#include <unistd.h>

#include <cmath>
#include <csignal>

#include <nlohmann/json.hpp>

#include <hutch/frontends/e2b/api.hpp>
#include <hutch/frontends/e2b/replies.hpp>
#include <hutch/frontends/e2b/terms.hpp>
#include <hutch/messages/timestamp.hpp>
#include <hutch/platform/text/base64.hpp>
#include <hutch/providers/e2b/wire/spelling.hpp>

namespace hutch::e2b {
namespace {

using Object = nlohmann::json;

/// The SDKs decide by this version which features they may use.
constexpr std::string_view envd_version = "0.6.4";
constexpr std::string_view never = "9999-12-31T23:59:59Z";

std::string text_of(const Object& object) {
  return object.dump(-1, ' ', false, Object::error_handler_t::replace);
}

template <class T, class Describe>
Object array_of(const std::vector<T>& items, Describe describe) {
  auto array = Object::array();
  for (const auto& item : items) {
    array.push_back(describe(item));
  }
  return array;
}

Object refusal(int status, std::string_view message) {
  return {{"code", status}, {"message", message}};
}

std::int64_t cpu_count(const Limits& limits) {
  static const auto machine = sysconf(_SC_NPROCESSORS_ONLN);
  return limits.cpus ? static_cast<std::int64_t>(std::ceil(*limits.cpus)) : machine;
}

std::uint64_t memory_total(const Limits& limits) {
  static const std::uint64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return limits.memory.value_or(machine);
}

Object identity(const SandboxInfo& sandbox) {
  return {{"sandboxID", sandbox.uid},
          {"templateID", template_id_of(sandbox)},
          {"clientID", "hutch"},
          {"envdVersion", envd_version}};
}

Object handle(const http::Context& context, const SandboxInfo& sandbox) {
  auto object = identity(sandbox);
  object["envdAccessToken"] = context.access.sandbox_token(sandbox.uid);
  object["trafficAccessToken"] = context.access.port_token(sandbox.uid);
  object["domain"] = context.domain;
  return object;
}

Object summary(const SandboxInfo& sandbox) {
  auto object = identity(sandbox);
  object["metadata"] = without_terms(sandbox.metadata);
  object["startedAt"] = format_time(sandbox.created_at);
  object["endAt"] = sandbox.expires_at ? format_time(*sandbox.expires_at) : std::string{never};
  object["state"] = is_running(sandbox.status) ? "running" : "paused";
  object["cpuCount"] = cpu_count(sandbox.limits);
  object["memoryMB"] = memory_total(sandbox.limits) >> 20;
  object["diskSizeMB"] = sandbox.limits.disk.value_or(0) >> 20;
  object["volumeMounts"] = Object::array();
  return object;
}

Object snapshot(const CheckpointInfo& checkpoint) {
  return {{"snapshotID", checkpoint.name}, {"names", Object::array({checkpoint.name})}};
}

Object process(const ProcessInfo& info) {
  const auto argv =
      info.argv.empty() ? std::vector<std::string>{"/bin/sh", "-c", info.shell} : info.argv;
  const Object config{{"cmd", argv.front()},
                      {"args", std::vector(argv.begin() + 1, argv.end())},
                      {"cwd", info.cwd}};
  return {{"pid", info.pid}, {"config", config}};
}

std::string_view name_of(std::string_view path) {
  return path == "/" ? path : path.substr(path.rfind('/') + 1);
}

/// Such as "drwxr-xr-x". A symlink's begins with "L", as in Go.
std::string permissions(const FileInfo& file) {
  std::string text = "-rwxrwxrwx";
  text[0] = file.type == FileType::directory ? 'd' : file.type == FileType::symlink ? 'L' : '-';
  for (std::size_t bit = 0; bit < 9; ++bit) {
    if ((file.mode >> bit & 1U) == 0) {
      text[9 - bit] = '-';
    }
  }
  return text;
}

Object entry(const FileInfo& file) {
  Object object{{"name", name_of(file.path)},
                {"path", file.path},
                {"type", to_entry_type(file.type)},
                {"size", std::to_string(file.size)},
                {"mode", file.mode},
                {"permissions", permissions(file)},
                {"owner", file.owner},
                {"group", file.group},
                {"modifiedTime", format_time(file.modified_at)}};
  if (file.type == FileType::symlink) {
    object["isSymlink"] = true;
    object["symlinkTarget"] = file.symlink_target;
  }
  return object;
}

}  // namespace

std::string message_of(const Error& error) {
  return error.code == Errc::files_lost ? "files_lost: " + error.message : error.message;
}

std::string error_json(int status, std::string_view message) {
  return text_of(refusal(status, message));
}

std::string rpc_error_json(std::string_view code, std::string_view message) {
  return text_of({{"code", code}, {"message", message}});
}

std::string handle_json(const http::Context& context, const SandboxInfo& sandbox) {
  return text_of(handle(context, sandbox));
}

std::string forks_json(const http::Context& context,
                       const std::vector<Result<SandboxInfo>>& forks) {
  return text_of(array_of(forks, [&](const Result<SandboxInfo>& fork) {
    return fork ? Object{{"sandbox", handle(context, *fork)}}
                : Object{
                      {"error", refusal(http::status_of(fork.error()), message_of(fork.error()))}};
  }));
}

std::string list_json(const std::vector<SandboxInfo>& sandboxes) {
  return text_of(array_of(sandboxes, summary));
}

std::string detail_json(const http::Context& context, const SandboxInfo& sandbox,
                        const HostRules& allow) {
  const auto terms = terms_of(sandbox);
  const auto on_timeout = terms ? terms->on_timeout : sandbox.expiry.on_lifetime;
  auto object = summary(sandbox);
  object.update(handle(context, sandbox));
  object["allowInternetAccess"] = !allow.empty();
  object["network"] = {
      {"allowOut", allow},
      {"denyOut", Object::array({all_traffic})},
      {"allowPublicTraffic", context.has_public_ports && context.has_public_ports(sandbox)}};
  object["lifecycle"] = {{"onTimeout", on_timeout == ExpiryAction::destroy ? "kill" : "pause"},
                         {"autoResume", terms && terms->auto_resume}};
  return text_of(object);
}

std::string metrics_json(const SandboxInfo& sandbox, Time at, double cores_busy) {
  const auto cores = cpu_count(sandbox.limits);
  const Object sample{
      {"timestamp", format_time(at)},
      {"timestampUnix", Time::clock::to_time_t(at)},
      {"cpuUsedPct", std::min(100.0, 100 * cores_busy / static_cast<double>(cores))},
      {"cpuCount", cores},
      {"memUsed", sandbox.usage.memory.value_or(0)},
      {"memTotal", memory_total(sandbox.limits)},
      {"memCache", 0},
      {"diskUsed", sandbox.usage.disk.value_or(0)},
      {"diskTotal", sandbox.limits.disk.value_or(0)}};
  return text_of(Object::array({sample}));
}

std::string snapshot_json(const CheckpointInfo& checkpoint) {
  return text_of(snapshot(checkpoint));
}

std::string snapshots_json(const std::vector<CheckpointInfo>& checkpoints) {
  return text_of(array_of(checkpoints, snapshot));
}

std::string alias_json(std::string_view name) {
  return text_of({{"templateID", name}, {"public", false}});
}

std::string processes_json(const std::vector<ProcessInfo>& processes) {
  return text_of({{"processes", array_of(processes, process)}});
}

std::string start_event_json(Pid pid) {
  return fmt::format(R"({{"event":{{"start":{{"pid":{}}}}}}})", pid);
}

std::string data_event_json(const OutputChunk& chunk, bool terminal) {
  const auto* stream = terminal ? "pty" : chunk.stream == OutputStream::out ? "stdout" : "stderr";
  return fmt::format(R"({{"event":{{"data":{{"{}":"{}"}}}}}})", stream,
                     to_base64(chunk.data.view()));
}

std::string end_event_json(const ExecResult& result) {
  const bool exited = result.ending == Ending::exited;
  const int signal = result.ending == Ending::signaled ? result.exit_code - 128 : SIGKILL;
  const auto status =
      exited ? fmt::format("exit status {}", result.exit_code) : to_signal_status(signal);
  Object end{{"exitCode", exited ? result.exit_code : -1}, {"exited", exited}, {"status", status}};
  if (!result.ok()) {
    end["error"] = result.ending == Ending::out_of_memory ? out_of_memory_text : status;
  }
  return text_of({{"event", {{"end", end}}}});
}

std::string entry_json(const FileInfo& file) {
  return text_of({{"entry", entry(file)}});
}

std::string entries_json(const std::vector<FileInfo>& files) {
  return text_of({{"entries", array_of(files, entry)}});
}

std::string written_json(const std::vector<std::string>& paths) {
  return text_of(array_of(paths, [](const std::string& path) {
    return Object{{"name", name_of(path)}, {"path", path}, {"type", "file"}};
  }));
}

std::string change_json(const FileEvent& event, const std::optional<FileInfo>& file) {
  Object change{{"name", event.name}, {"type", to_event_type(event.change)}};
  if (file) {
    change["entry"] = entry(*file);
  }
  return text_of({{"filesystem", change}});
}

}  // namespace hutch::e2b
