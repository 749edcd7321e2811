#include <nlohmann/json.hpp>

#include <hutch/frontends/http/v1/output.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/utf8.hpp>
#include <hutch/platform/text/base64.hpp>

namespace hutch::http::v1 {

/// The first event of a command's stream.
struct StartEvent {
  std::string uid{};
  Pid pid = 0;
  Cursor cursor{};

  static constexpr void json_fields(auto field) {
    field("uid", &StartEvent::uid);
    field("pid", &StartEvent::pid);
    field("cursor", &StartEvent::cursor);
  }
};

namespace {

/// The most bytes of output in one event.
constexpr std::size_t max_event_bytes = std::size_t{192} << 10;

/// Turns chunks into `output` events. As text, a character that is not whole yet is held back,
/// and the cursor stays before it, so a stream that resumes there breaks none.
class OutputEvents {
 public:
  OutputEvents(Cursor asked, Cursor start, Encoding encoding)
      : encoding_(encoding),
        out_{.position = start.out, .after_gap = start.out > asked.out},
        err_{.position = start.err, .after_gap = start.err > asked.err} {}

  Cursor cursor() const {
    return {out_.position - out_.decoder.held(), err_.position - err_.decoder.held()};
  }

  std::string event(OutputStream stream, std::string_view bytes) {
    auto& side = stream == OutputStream::out ? out_ : err_;
    side.position += bytes.size();
    if (encoding_ == Encoding::base64) {
      return line(stream, fmt::format("\"{}\"", to_base64(bytes)));
    }
    const bool after_gap = std::exchange(side.after_gap, false);
    return text_line(stream, side.decoder.feed(after_gap ? without_partial_start(bytes) : bytes));
  }

  std::string remainder() {
    const auto out = text_line(OutputStream::out, out_.decoder.finish());
    return out + text_line(OutputStream::err, err_.decoder.finish());
  }

 private:
  struct Side {
    std::uint64_t position = 0;
    bool after_gap = false;
    Utf8Decoder decoder{};
  };

  std::string text_line(OutputStream stream, std::string text) const {
    return text.empty() ? "" : line(stream, json_text(Json(std::move(text))));
  }

  std::string line(OutputStream stream, std::string_view data_json) const {
    return fmt::format(R"({{"event":"output","stream":"{}","cursor":{},"data":{}}}{})",
                       stream == OutputStream::out ? "stdout" : "stderr", json_text(Json(cursor())),
                       data_json, '\n');
  }

  Encoding encoding_;
  Side out_;
  Side err_;
};

std::string end_event(const ExecResult& result) {
  Json json;
  write_fields(json, result);
  return event_line("end", std::move(json));
}

/// Adds one stream of retained output, and returns how many bytes at its end are held back.
std::size_t add_stream(Json& json, const std::string& name, std::string_view bytes,
                       std::uint64_t dropped, bool running, Encoding encoding) {
  const bool text = encoding == Encoding::text;
  const auto from_start = text && dropped > 0 ? without_partial_start(bytes) : bytes;
  const auto whole = text && running ? without_partial_end(from_start) : from_start;
  json[name] = text ? to_utf8(whole) : to_base64(whole);
  json[name + "_dropped"] = dropped + (bytes.size() - from_start.size());
  return from_start.size() - whole.size();
}

}  // namespace

Result<Encoding> encoding_of(const Call& call) {
  const auto name = call.exchange.request.query("encoding").value_or("text");
  if (name != "text" && name != "base64") {
    return fail(Errc::invalid_argument, "'encoding' must be text or base64");
  }
  return name == "text" ? Encoding::text : Encoding::base64;
}

std::string read_bytes(const JsonReader& fields, const std::string& name) {
  auto text = fields.optional_text(name);
  const auto encoded = fields.optional_text(name + "_base64");
  if (!encoded) {
    return std::move(text).value_or("");
  }
  auto bytes = from_base64(*encoded);
  if (text || !bytes) {
    fields.reject(name + "_base64", text ? fmt::format("given without '{}'", name) : "base64");
  }
  return std::move(bytes).value_or("");
}

Json result_json(Pid pid, const ExecResult& result, Encoding encoding) {
  Json json = result;
  json["pid"] = pid;
  if (encoding == Encoding::base64) {
    add_stream(json, "stdout", result.out, result.out_dropped, false, encoding);
    add_stream(json, "stderr", result.err, result.err_dropped, false, encoding);
  }
  return json;
}

Schema result_schema() {
  using namespace schema;
  return with_fields<ExecResult>(object("pid", integer())).named("Result");
}

Json output_json(const ProcessOutput& output, Encoding encoding) {
  const bool running = output.process.running;
  Json json = output;
  auto next = output.next;
  next.out -= add_stream(json, "stdout", output.out, output.out_dropped, running, encoding);
  next.err -= add_stream(json, "stderr", output.err, output.err_dropped, running, encoding);
  json["cursor"] = next;
  return json;
}

Schema output_events_schema() {
  using namespace schema;
  const auto output = event("output")
                          .required("stream", choice({"stdout", "stderr"}))
                          .required("data", text())
                          .required("cursor", of<Cursor>());
  return event_stream({with_fields<StartEvent>(event("start")), output,
                       with_fields<ExecResult>(event("end"), /*with_output=*/false)})
      .named("CommandEvent");
}

Reply stream_events(Call call, Sandbox sandbox, Subscription subscription, Cursor asked,
                    Encoding encoding) {
  OutputEvents events{asked, subscription.start(), encoding};
  call.begin_events();
  const StartEvent start{sandbox.uid(), subscription.process().pid(), events.cursor()};
  HUTCH_AWAIT(call.exchange.write(event_line("start", start)));
  const auto left = call.exchange.left();
  while (true) {
    auto batch = co_await subscription.next_async(left);
    if (!batch) {
      auto ended = call.end_events(batch.error());
      co_return co_await ended;
    }
    for (const auto& chunk : batch->chunks) {
      for (std::size_t at = 0; at < chunk.data.size(); at += max_event_bytes) {
        const auto bytes = chunk.data.view().substr(at, max_event_bytes);
        HUTCH_AWAIT(call.exchange.write(events.event(chunk.stream, bytes)));
      }
    }
    if (batch->result) {
      HUTCH_AWAIT(call.exchange.write(events.remainder() + end_event(*batch->result)));
      co_return streamed();
    }
  }
}

}  // namespace hutch::http::v1
