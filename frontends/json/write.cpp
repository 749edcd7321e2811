#include <nlohmann/json.hpp>

#include <hutch/frontends/json/write.hpp>
#include <hutch/messages/utf8.hpp>

namespace hutch {
namespace {

void write_stream(Json& json, const std::string& name, std::string_view bytes,
                  std::uint64_t dropped) {
  const auto kept = dropped > 0 ? without_partial_start(bytes) : bytes;
  json[name] = to_utf8(kept);
  json[name + "_dropped"] = dropped + (bytes.size() - kept.size());
}

}  // namespace

void add_field(Json& object, std::string_view name, Json value, JsonForm form) {
  const bool empty =
      value.is_null() || (value.is_string() && value.get_ref<const std::string&>().empty());
  if (form == JsonForm::inlined) {
    object.update(value);
  } else if (form != JsonForm::optional_text || !empty) {
    object[std::string{name}] = std::move(value);
  }
}

void to_json(Json& json, const ExecResult& result) {
  write_fields(json, result);
  write_stream(json, "stdout", result.out, result.out_dropped);
  write_stream(json, "stderr", result.err, result.err_dropped);
}

void to_json(Json& json, const Capabilities& capabilities) {
  json = names_of(capabilities);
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
