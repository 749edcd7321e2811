#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <hutch/frontends/json/write.hpp>
#include <hutch/frontends/mcp/replies.hpp>
#include <hutch/platform/text/base64.hpp>

namespace hutch::mcp {
namespace {

std::string reply(std::string_view id, std::string_view member, std::string_view json) {
  return fmt::format(R"({{"jsonrpc":"2.0","id":{},"{}":{}}})", id.empty() ? "null" : id, member,
                     json);
}

std::string text_content(const std::string& text) {
  return fmt::format(R"({{"type":"text","text":{}}})", json_text(Json(text)));
}

std::string image_content(const ToolImage& image) {
  return fmt::format(R"({{"type":"image","mimeType":"{}","data":"{}"}})", image.media_type,
                     to_base64(image.bytes));
}

Json describe(const Tool& tool) {
  Json json{{"name", tool.name},
            {"title", tool.title},
            {"description", tool.description},
            {"inputSchema", Json::parse(tool.input_schema)},
            {"annotations",
             {{"title", tool.title},
              {"readOnlyHint", tool.effect == ToolEffect::reads},
              {"destructiveHint", tool.effect >= ToolEffect::changes},
              {"idempotentHint", tool.effect == ToolEffect::reads},
              {"openWorldHint", tool.effect == ToolEffect::runs}}}};
  if (!tool.output_schema.empty()) {
    json["outputSchema"] = Json::parse(tool.output_schema);
  }
  return json;
}

}  // namespace

std::string fault_reply(std::string_view id, const Fault& fault) {
  const Json error{{"code", static_cast<int>(fault.code)}, {"message", fault.message}};
  return reply(id, "error", json_text(error));
}

std::string empty_reply(std::string_view id) {
  return reply(id, "result", "{}");
}

std::string initialize_reply(std::string_view id, std::string_view revision,
                             const std::string& instructions) {
  const Json result{
      {"protocolVersion", revision},
      {"capabilities", {{"tools", {{"listChanged", false}}}}},
      {"serverInfo", {{"name", "hutch"}, {"title", "Hutch"}, {"version", HUTCH_VERSION}}},
      {"instructions", instructions}};
  return reply(id, "result", json_text(result));
}

std::string tools_reply(std::string_view id, const std::vector<Tool>& tools) {
  Json result{{"tools", Json::array()}};
  for (const auto& tool : tools) {
    result["tools"].push_back(describe(tool));
  }
  return reply(id, "result", json_text(result));
}

std::string call_reply(std::string_view id, const Result<ToolResult>& result) {
  auto content = text_content(
      result ? result->text
             : fmt::format("{}: {}", to_string(result.error().code), result.error().message));
  if (result && result->image) {
    content = fmt::format("{},{}", image_content(*result->image), content);
  }
  const auto structured = result ? result->structured : error_json_text(result.error());
  return reply(id, "result",
               fmt::format(R"({{"content":[{}],"isError":{}{}{}}})", content, !result,
                           structured.empty() ? "" : R"(,"structuredContent":)", structured));
}

std::string progress_notification(std::string_view token, const ToolProgress& progress) {
  Json params{{"progressToken", Json::parse(token)},
              {"progress", std::chrono::duration<double>{progress.elapsed}.count()}};
  if (!progress.message.empty()) {
    params["message"] = progress.message;
  }
  return json_text(
      Json{{"jsonrpc", "2.0"}, {"method", "notifications/progress"}, {"params", params}});
}

}  // namespace hutch::mcp
