#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <hutch/messages/files.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/platform/http_client/http_client.hpp>
#include <hutch/platform/json/json_reader.hpp>
#include <hutch/providers/commands.hpp>
#include <hutch/providers/e2b/network.hpp>
#include <hutch/providers/e2b/wire/frames.hpp>

// What the provider says to a server, and what it makes of the answers. JSON carries only UTF-8,
// so a body that would hold any other text is `invalid_argument`.

namespace hutch::e2b_client {

using RemotePid = std::uint32_t;

struct NewSandbox {
  std::string template_name{};
  Metadata metadata{};
  std::chrono::seconds lease{};
  bool pause_at_expiry = false;
  Network network{};
};

Result<std::string> create_body(const NewSandbox& sandbox);
Result<std::string> network_body(const Network& network);
std::string lease_body(std::chrono::seconds lease);

Result<std::string> start_body(const Command& command);
std::string process_body(RemotePid pid);
std::string input_body(RemotePid pid, bool terminal, std::string_view data);
std::string signal_body(RemotePid pid, int number);
std::string resize_body(RemotePid pid, TerminalSize size);

Result<std::string> path_body(const std::string& path);
Result<std::string> list_body(const std::string& path, std::uint32_t depth);
Result<std::string> move_body(const std::string& from, const std::string& to);
Result<std::string> watch_body(const std::string& path, bool recursive);

/// The error that a reply's status and body stand for.
Error error_in(const http_client::Reply& reply);

/// The error in a stream's last frame, if any.
Result<void> outcome_in(const e2b::Frame& last);

Exit exit_in(const JsonReader& end);
FileInfo file_in(const JsonReader& entry);

}  // namespace hutch::e2b_client
