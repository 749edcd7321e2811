#include <hutch/frontends/e2b/codecs/query.hpp>
#include <hutch/frontends/e2b/envd/rpc.hpp>
#include <hutch/frontends/http/parse_body.hpp>
#include <hutch/providers/e2b/wire/spelling.hpp>

namespace hutch::e2b {
namespace {

constexpr std::int64_t usual_keep_alive_seconds = 50;

Result<void> expect_type(Exchange& exchange, std::string_view type) {
  if (!exchange.request.header("Content-Type").value_or("").starts_with(type)) {
    exchange.refusal_status = 415;
    return fail(Errc::invalid_argument, "This method takes {}", type);
  }
  return {};
}

Reply serve_unary(Api api, UnaryMethod method, Exchange& exchange) {
  HUTCH_AWAIT_LET(access, authorize(api, exchange));
  HUTCH_CO_TRY(expect_type(exchange, "application/json"));
  HUTCH_AWAIT_LET(request, read_fields(exchange));
  HUTCH_AWAIT_LET(answer, method(access, request));
  co_return http::json_response(200, std::move(answer));
}

Reply serve_stream(Api api, StreamMethod method, Exchange& exchange) {
  const auto access = co_await authorize(api, exchange);
  // If a stream is refused with an HTTP status, the SDKs show only that status and not the message.
  if (!access && !exchange.refusal_status && !is_absence(access.error())) {
    begin_stream(exchange);
    Result<std::string> refusal = Failure{access.error()};
    co_return co_await end_stream(exchange, std::move(refusal));
  }
  HUTCH_CO_TRY(access);
  HUTCH_CO_TRY(expect_type(exchange, stream_content_type));
  RequestMessages messages{exchange, false};
  HUTCH_AWAIT_LET(request, messages.next());
  HUTCH_AWAIT_LET(another, messages.next());
  if (!request || another) {
    co_return fail(Errc::invalid_argument, "This method takes exactly one message");
  }
  auto remaining = co_await method(exchange, *access, *request);
  if (!exchange.begun()) {
    HUTCH_CO_TRY(remaining);
  }
  co_return co_await end_stream(exchange, std::move(remaining));
}

std::string error_frame(const Error& error) {
  const auto json = is_absence(error)
                        ? rpc_error_json("unavailable", absence_message)
                        : rpc_error_json(to_connect_code(error.code), message_of(error));
  return last_frame(fmt::format(R"({{"error":{}}})", json));
}

}  // namespace

http::Handler unary(Api api, UnaryMethod method) {
  return [api, method](Exchange& exchange) { return serve_unary(api, method, exchange); };
}

http::Handler streaming(Api api, StreamMethod method) {
  return [api, method](Exchange& exchange) { return serve_stream(api, method, exchange); };
}

Task<Result<std::optional<JsonReader>>> RequestMessages::next() {
  while (true) {
    HUTCH_CO_LET(frame, frames_.next());
    if (frame && frame->last) {
      co_return fail(Errc::invalid_argument, "A request cannot hold an end-of-stream frame");
    }
    if (frame) {
      auto parsed = http::parse_body(Bytes{std::move(frame->json)});
      co_return co_await std::move(parsed);
    }
    HUTCH_AWAIT_LET(bytes, exchange_.read(patient_));
    if (bytes.empty() && !frames_.empty()) {
      co_return fail(Errc::invalid_argument, "The request ends in the middle of a frame");
    }
    if (bytes.empty()) {
      co_return std::nullopt;
    }
    frames_.feed(bytes);
  }
}

std::string answer_of(const char* name, Json value) {
  return json_text(Json{{name, std::move(value)}});
}

std::string rpc_error_json(std::string_view code, std::string_view message) {
  return json_text(Json{{"code", code}, {"message", message}});
}

void begin_stream(Exchange& exchange) {
  exchange.begin(200, {{"Content-Type", std::string{stream_content_type}}});
}

void keep_stream_alive(Exchange& exchange, std::string_view json) {
  const auto header = exchange.request.header("Keepalive-Ping-Interval").value_or("");
  const auto asked = parse_count("Keepalive-Ping-Interval", std::string{header});
  const auto seconds = std::clamp<std::int64_t>(asked ? **asked : usual_keep_alive_seconds, 1,
                                                usual_keep_alive_seconds);
  exchange.keep_alive(std::chrono::seconds{seconds}, data_frame(json));
}

Reply end_stream(Exchange& exchange, Result<std::string> remaining) {
  HUTCH_AWAIT(
      exchange.write(remaining ? *remaining + last_frame() : error_frame(remaining.error())));
  co_return http::streamed();
}

}  // namespace hutch::e2b
