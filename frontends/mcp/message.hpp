#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What a client sends. Ids and progress tokens are kept as JSON text, to be sent back as they came.
namespace hutch::mcp {

/// Follows a JSON text of any size and keeps only its top level, so that a message that is too
/// large or too deep to parse can still be refused under its id.
class Outline {
 public:
  void feed(std::string_view bytes);

  /// The top level, with each nested value emptied. It is cut off at 4 KiB.
  const std::string& text() const { return text_; }

  /// The deepest nesting so far.
  std::size_t deepest() const { return deepest_; }

 private:
  std::string text_;
  std::size_t depth_ = 0;
  std::size_t deepest_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

inline constexpr std::size_t max_message_bytes = std::size_t{16} << 20;

/// The revisions of the specification that Hutch speaks, newest first.
inline constexpr std::array<std::string_view, 6> revisions{
    "2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2024-10-07"};

/// This revision has no `initialize`. Each request names it in its `_meta` instead.
inline constexpr std::string_view stateless_revision = revisions[0];

/// The newest revision that `initialize` can agree on.
inline constexpr std::string_view handshake_revision = revisions[1];

/// The one revision with batches. It is assumed of a client that names none.
inline constexpr std::string_view assumed_revision = "2025-03-26";

/// JSON-RPC's error codes, and MCP's own.
enum class Code : std::int16_t {
  parse_error = -32700,
  invalid_request = -32600,
  method_not_found = -32601,
  invalid_params = -32602,
  internal_error = -32603,
  header_mismatch = -32020,
  unsupported_revision = -32022,
};

struct Fault {
  Code code = Code::internal_error;
  std::string message{};
  /// For `unsupported_revision`: the one that the client named.
  std::string requested{};
};

enum class Method : std::uint8_t {
  initialize,
  ping,
  discover,
  listen,
  list_tools,
  call_tool,
  cancel,
  ignore,
};

/// What a request says of itself. Over HTTP, the stateless revision repeats it in headers.
struct Envelope {
  /// Empty unless `_meta` names one.
  std::string revision{};
  std::string method{};
  /// The tool that is called, whether or not it exists.
  std::optional<std::string> tool{};
  /// Whether the rules of `stateless_revision` apply.
  bool stateless = false;
  /// Whether `_meta` lacks something that those rules require.
  bool incomplete = false;
};

struct Message {
  /// Empty for a notification, and where it could not be read.
  std::string id{};
  Method method = Method::ignore;
  /// Why it is refused, if it is.
  std::optional<Fault> fault{};
  /// For `initialize`: the one that the client asked for if Hutch speaks it, and else the newest.
  std::string_view revision{};
  /// For `call_tool`.
  std::string tool{};
  std::string arguments{};
  std::string progress_token{};
  /// For `cancel`.
  std::string cancelled_id{};
  Envelope envelope{};

  bool wants_answer() const { return fault || !id.empty(); }
};

/// One line of stdio, or one HTTP body.
struct Packet {
  std::vector<Message> messages{};
  bool is_batch = false;
};

/// Never fails: what is malformed becomes a message with a fault. `revision` is the one that the
/// transport knows of, and holds for a request that names none.
Packet parse_packet(std::string_view text, std::string_view revision);

/// Stands for a packet of more than `max_message_bytes`.
Packet oversized_packet(const Outline& outline);

}  // namespace hutch::mcp
