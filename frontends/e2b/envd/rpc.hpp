#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <hutch/frontends/e2b/envd/sandbox_access.hpp>
#include <hutch/providers/e2b/wire/frames.hpp>

// The Connect protocol. A malformed request gets an HTTP error. Once a stream has begun, its
// error travels in its last frame.

namespace hutch::e2b {

/// What a method sends last: a JSON object, or the frames that its stream has yet to write.
using Answer = Task<Result<std::string>>;

/// A method that answers one JSON object with another.
using UnaryMethod = Answer (*)(SandboxAccess, JsonReader);
http::Handler unary(Api api, UnaryMethod method);

/// A method that answers one JSON object with a stream, which it opens with `begin_stream`.
using StreamMethod = Answer (*)(Exchange&, SandboxAccess, JsonReader);
http::Handler streaming(Api api, StreamMethod method);

/// The messages in a request's body, as they arrive.
class RequestMessages {
 public:
  /// With `patient`, the client may be quiet for any time.
  RequestMessages(Exchange& exchange, bool patient) : exchange_(exchange), patient_(patient) {}

  /// Nothing at the body's end.
  Task<Result<std::optional<JsonReader>>> next();

 private:
  Exchange& exchange_;
  bool patient_;
  FrameReader frames_;
};

/// The text of an object with one field.
std::string answer_of(const char* name, Json value);

std::string rpc_error_json(std::string_view code, std::string_view message);

void begin_stream(Exchange& exchange);

/// Sends `json` whenever the stream has been quiet for as long as the client asked.
void keep_stream_alive(Exchange& exchange, std::string_view json);

/// Ends a stream with its remaining frames, or with its error.
Reply end_stream(Exchange& exchange, Result<std::string> remaining);

}  // namespace hutch::e2b
