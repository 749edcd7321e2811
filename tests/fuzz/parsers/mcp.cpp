#include <fuzz/parser.hpp>

#include <hutch/embed/tools/definition.hpp>
#include <hutch/frontends/mcp/message.hpp>
#include <hutch/messages/utf8.hpp>
#include <hutch/platform/text/json_shape.hpp>

// The real table of tools would bring the whole runtime into this program.
bool hutch::tools::exists(std::string_view name) {
  return name == "read_file";
}

namespace hutch::fuzz {
namespace {

std::vector<std::string> mcp_packets() {
  const std::string start = R"({"jsonrpc":"2.0",)";
  const std::string ping = start + R"("id":"a\"b","method":"ping"})";
  return {start + R"("id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}})",
          start + R"("id":2,"method":"tools/call","params":{"name":"read_file",)" +
              R"("arguments":{"path":"\u00e9"},"_meta":{"progressToken":1.5}}})",
          start + R"("method":"notifications/cancelled","params":{"requestId":2}})",
          start + R"("id":5,"method":"server/discover","params":{"_meta":{)" +
              R"("io.modelcontextprotocol/protocolVersion":"2026-07-28",)" +
              R"("io.modelcontextprotocol/clientCapabilities":{}}}})",
          "[" + ping + "," + ping + R"(,{"id":3,"result":{}}])",
          start + R"("id":4,"params":)" + std::string(64, '[') + std::string(64, ']') + "}"};
}

void check_packet(const mcp::Packet& packet) {
  require(packet.is_batch ? !packet.messages.empty() : packet.messages.size() == 1,
          "a packet holds one message, or a batch of some");
  for (const auto& message : packet.messages) {
    require(is_utf8(message.id) && is_utf8(message.progress_token) &&
                (!message.fault || is_utf8(message.fault->message)),
            "JSON can carry what is sent back");
    require(message.method != mcp::Method::call_tool || message.wants_answer(),
            "a call of a tool is answered");
  }
}

void feed_mcp(std::string_view bytes) {
  mcp::Outline whole;
  whole.feed(bytes);
  mcp::Outline pieced;
  for (const auto piece : pieces_of(bytes)) {
    pieced.feed(piece);
  }
  require(whole.text() == pieced.text(), "cuts in a line change nothing");
  require(pieced.deepest() == shape_of_json(bytes).depth, "both measures of depth agree");
  check_packet(mcp::oversized_packet(pieced));
  check_packet(mcp::parse_packet(bytes, mcp::assumed_revision));
}

const Parser mcp_parser{"mcp", mcp_packets, feed_mcp};

}  // namespace
}  // namespace hutch::fuzz
