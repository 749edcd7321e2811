#pragma once

#include <cstdint>
#include <string>

#include <hutch/frontends/http/v1/call.hpp>

// A command's output as JSON.
namespace hutch::http::v1 {

/// How bytes travel in JSON strings.
enum class Encoding : std::uint8_t { text, base64 };

/// The query's `encoding`.
Result<Encoding> encoding_of(const Call& call);

/// Reads a field that is `name` as text or `name_base64`.
std::string read_bytes(Fields& fields, const std::string& name);

Json result_json(Pid pid, const ExecResult& result, Encoding encoding);
Json output_json(const ProcessOutput& output, Encoding encoding);

/// Replies with `start`, `output` and then `end` or `error` events. `asked` is the client's cursor.
Reply stream_events(Call call, Sandbox sandbox, Subscription subscription, Cursor asked,
                    Encoding encoding);

}  // namespace hutch::http::v1
