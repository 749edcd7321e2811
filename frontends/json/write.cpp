#include <chrono>
#include <optional>

#include <nlohmann/json.hpp>

#include <hutch/frontends/json/write.hpp>
#include <hutch/messages/timestamp.hpp>
#include <hutch/messages/utf8.hpp>

namespace hutch {
namespace {

double in_milliseconds(std::chrono::microseconds duration) {
  return std::chrono::duration<double, std::milli>{duration}.count();
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::optional<Duration>& duration) {
  return duration ? Json(duration->count()) : Json();
}

void write_stream(Json& json, const std::string& name, std::string_view bytes,
                  std::uint64_t dropped) {
  const auto kept = dropped > 0 ? without_partial_start(bytes) : bytes;
  json[name] = to_utf8(kept);
  json[name + "_dropped"] = dropped + (bytes.size() - kept.size());
}

}  // namespace

void to_json(Json& json, const ExecResult& result) {
  json["exit_code"] = result.exit_code;
  json["ending"] = to_string(result.ending);
  write_stream(json, "stdout", result.out, result.out_dropped);
  write_stream(json, "stderr", result.err, result.err_dropped);
  json["duration_ms"] = in_milliseconds(result.duration);
  json["cpu_time_ms"] = in_milliseconds(result.cpu_time);
  json["peak_memory"] = result.peak_memory;
}

void to_json(Json& json, const ProcessInfo& process) {
  json["pid"] = process.pid;
  json["argv"] = process.argv;
  json["shell"] = process.shell;
  json["cwd"] = process.cwd;
  json["terminal"] = process.terminal;
  json["running"] = process.running;
  json["started_at"] = format_time(process.started_at);
  json["ending"] = process.ending ? Json(to_string(*process.ending)) : Json();
  json["exit_code"] = or_null(process.exit_code);
}

void to_json(Json& json, const Cursor& cursor) {
  json["stdout"] = cursor.out;
  json["stderr"] = cursor.err;
}

void to_json(Json& json, const Error& error) {
  json["code"] = to_string(error.code);
  json["message"] = error.message;
  if (error.cause) {
    json["cause"] = to_string(*error.cause);
  }
  if (!error.feature.empty()) {
    json["feature"] = error.feature;
  }
}

void to_json(Json& json, const SandboxInfo& info) {
  json["id"] = info.id;
  json["uid"] = info.uid;
  json["session"] = info.session;
  json["name"] = info.name;
  json["provider"] = info.provider;
  json["profile"] = info.profile;
  json["template"] = info.template_name;
  json["status"] = to_string(info.status);
  json["capabilities"] = info.capabilities;
  json["created_at"] = format_time(info.created_at);
  json["last_used_at"] = format_time(info.last_used_at);
  json["working_directory"] = info.working_directory;
  json["mounts"] = info.mounts;
  json["limits"] = info.limits;
  json["usage"] = info.usage;
  json["allow"] = or_null(info.allow);
  json["expiry"] = info.expiry;
  json["expires_at"] = info.expires_at ? Json(format_time(*info.expires_at)) : Json();
  json["metadata"] = info.metadata;
  json["node"] = info.node.empty() ? Json() : Json(info.node);
  json["epoch"] = info.node.empty() ? Json() : Json(info.epoch);
}

void to_json(Json& json, const StartResult& result) {
  json["outcome"] = to_string(result.outcome);
  json["replaced"] = result.replaced;
  json["mounts"] = result.mounts;
}

void to_json(Json& json, const Capabilities& capabilities) {
  json = names_of(capabilities);
}

void to_json(Json& json, const Expiry& expiry) {
  json["idle_ms"] = or_null(expiry.idle);
  json["on_idle"] = to_string(expiry.on_idle);
  json["lifetime_ms"] = or_null(expiry.lifetime);
  json["on_lifetime"] = to_string(expiry.on_lifetime);
}

void to_json(Json& json, const Limits& limits) {
  json["memory"] = or_null(limits.memory);
  json["pids"] = or_null(limits.pids);
  json["cpus"] = or_null(limits.cpus);
  json["disk"] = or_null(limits.disk);
}

void to_json(Json& json, const Usage& usage) {
  json["memory"] = or_null(usage.memory);
  json["pids"] = or_null(usage.pids);
  json["cpu_time_ms"] = usage.cpu_time ? Json(in_milliseconds(*usage.cpu_time)) : Json();
  json["disk"] = or_null(usage.disk);
}

void to_json(Json& json, const Mount& mount) {
  json["host"] = mount.host;
  json["guest"] = mount.guest;
  json["read_only"] = mount.read_only;
}

void to_json(Json& json, const MountState& state) {
  to_json(json, state.mount);
  json["status"] = to_string(state.status);
  json["error"] = state.error.empty() ? Json() : Json(state.error);
}

void to_json(Json& json, const MountChange& change) {
  json["needs_restart"] = change.needs_restart;
}

void to_json(Json& json, const CheckpointInfo& checkpoint) {
  json["name"] = checkpoint.name;
  json["provider"] = checkpoint.provider;
  json["template"] = checkpoint.template_name;
  json["session"] = checkpoint.session;
  json["uid"] = checkpoint.uid;
  json["profile"] = checkpoint.profile;
  json["created_at"] = format_time(checkpoint.created_at);
  json["size"] = checkpoint.size;
  json["superseded"] = checkpoint.superseded;
}

void to_json(Json& json, const FileInfo& file) {
  json["path"] = file.path;
  json["type"] = to_string(file.type);
  json["size"] = file.size;
  json["mode"] = file.mode;
  json["owner"] = file.owner;
  json["group"] = file.group;
  json["modified_at"] = format_time(file.modified_at);
  json["symlink_target"] = file.type == FileType::symlink ? Json(file.symlink_target) : Json();
}

void to_json(Json& json, const FileEvent& event) {
  json["change"] = to_string(event.change);
  json["name"] = event.name;
}

Json start_json(const SandboxInfo& info, const StartResult& result) {
  Json json = info;
  to_json(json, result);
  return json;
}

std::string json_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_text(const ExecResult& result) {
  return json_text(Json(result));
}

std::string error_json_text(const Error& error) {
  Json json;
  json["error"] = error;
  return json_text(json);
}

}  // namespace hutch
