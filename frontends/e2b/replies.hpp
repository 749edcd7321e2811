#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <hutch/frontends/http/context.hpp>
#include <hutch/messages/files.hpp>
#include <hutch/messages/sandbox.hpp>

// The JSON text of everything that E2B's API answers.

namespace hutch::e2b {

/// An error's message. The SDKs pass on no code, so that of lost files is put in front.
std::string message_of(const Error& error);

std::string error_json(int status, std::string_view message);
std::string rpc_error_json(std::string_view code, std::string_view message);

/// What a client needs to use a sandbox, its tokens included.
std::string handle_json(const http::Context& context, const SandboxInfo& sandbox);
std::string forks_json(const http::Context& context, const std::vector<Result<SandboxInfo>>& forks);

std::string list_json(const std::vector<SandboxInfo>& sandboxes);

/// `allow` holds the hosts that it can reach.
std::string detail_json(const http::Context& context, const SandboxInfo& sandbox,
                        const HostRules& allow);

/// One sample. `cores_busy` is processor time divided by the time that it was measured over.
std::string metrics_json(const SandboxInfo& sandbox, Time at, double cores_busy);

std::string snapshot_json(const CheckpointInfo& checkpoint);
std::string snapshots_json(const std::vector<CheckpointInfo>& checkpoints);
std::string alias_json(std::string_view name);

std::string processes_json(const std::vector<ProcessInfo>& processes);
std::string start_event_json(Pid pid);
std::string data_event_json(const OutputChunk& chunk, bool terminal);
std::string end_event_json(const ExecResult& result);

std::string entry_json(const FileInfo& file);
std::string entries_json(const std::vector<FileInfo>& files);
std::string written_json(const std::vector<std::string>& paths);
std::string change_json(const FileEvent& event, const std::optional<FileInfo>& file);

}  // namespace hutch::e2b
