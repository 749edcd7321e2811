#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

#include <hutch/messages/command.hpp>
#include <hutch/messages/files.hpp>
#include <hutch/messages/sandbox.hpp>

// The one JSON form of each value type, for `--json` and the HTTP API. nlohmann-json finds these
// functions by itself: `Json json = result;`. What is absent is null, a time is RFC 3339 in UTC,
// a duration's name ends in `_ms`, and a size is in bytes.
namespace hutch {

using Json = nlohmann::json;

/// Output becomes text. The remains of a character that retention cut count as dropped.
void to_json(Json& json, const ExecResult& result);
void to_json(Json& json, const ProcessInfo& process);
void to_json(Json& json, const Cursor& cursor);

/// `code` and `message`, with `cause` and `feature` if it has them.
void to_json(Json& json, const Error& error);

void to_json(Json& json, const SandboxInfo& info);
void to_json(Json& json, const StartResult& result);
void to_json(Json& json, const Capabilities& capabilities);
void to_json(Json& json, const Expiry& expiry);
void to_json(Json& json, const Limits& limits);
void to_json(Json& json, const Usage& usage);
void to_json(Json& json, const Mount& mount);
void to_json(Json& json, const MountState& state);
void to_json(Json& json, const MountChange& change);
void to_json(Json& json, const CheckpointInfo& checkpoint);
void to_json(Json& json, const FileInfo& file);
void to_json(Json& json, const FileEvent& event);

/// The answer to a start: the sandbox's information, with `outcome` and `replaced`.
Json start_json(const SandboxInfo& info, const StartResult& result);

/// One line, without a line end. Unlike `Json::dump`, it replaces bytes that are not UTF-8.
std::string json_text(const Json& json);
std::string json_text(const ExecResult& result);

/// `{"error":{"code":...,"message":...}}`
std::string error_json_text(const Error& error);

}  // namespace hutch
