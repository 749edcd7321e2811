#pragma once

#include <cstdint>
#include <string>

#include <hutch/frontends/http/v1/call.hpp>

// A command's output as JSON.
namespace hutch::http::v1 {

/// How bytes travel in JSON strings.
enum class Encoding : std::uint8_t { text, base64 };

/// Reads the query's `encoding`.
Result<Encoding> encoding_of(const Call& call);

/// Reads a field that is `name` as text or `name_base64`.
std::string read_bytes(const JsonReader& fields, const std::string& name);

Json result_json(Pid pid, const ExecResult& result, Encoding encoding);
Schema result_schema();
Json output_json(const ProcessOutput& output, Encoding encoding);

/// Replies with `start`, `output` and then `end` or `error` events. `asked` is the client's cursor.
Reply stream_events(Call call, Sandbox sandbox, Subscription subscription, Cursor asked,
                    Encoding encoding);
Schema output_events_schema();

}  // namespace hutch::http::v1
