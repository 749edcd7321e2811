#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>
#include <protozero/pbf_writer.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/monty/message.hpp>
#include <hutch/providers/monty/protocol.hpp>

namespace hutch::monty {
namespace {

/// A place in the source. Both count from 1, and columns count characters.
struct Position {
  std::uint32_t line = 0;
  std::uint32_t column = 0;

  bool operator==(const Position&) const = default;
};

struct StackFrame {
  Position start{};
  Position end{};
  /// Empty for a frame that is shown without one, as a syntax error's is.
  std::string_view function = "<module>";
  std::string_view source{};
  bool underline = true;

  bool operator==(const StackFrame&) const = default;
};

struct Exception {
  std::string_view type{};
  std::string_view message{};
  /// Outermost first.
  std::vector<StackFrame> frames{};
};

// As in CPython.
constexpr std::ptrdiff_t repeats_shown = 3;

std::string underline(const StackFrame& frame, std::size_t indent, std::size_t line_size) {
  // The columns come from the worker, so they must not size anything by themselves.
  const auto offset = [&](std::size_t column) {
    return std::min(column > indent ? column - indent - 1 : 0, line_size);
  };
  const auto from = offset(frame.start.column);
  const auto to = frame.end.line == frame.start.line ? offset(frame.end.column) : line_size;
  return std::string(4 + from, ' ') + std::string(to > from ? to - from : 1, '^') + '\n';
}

std::string describe(const StackFrame& frame) {
  auto text = fmt::format("  File \"<string>\", line {}{}{}\n", frame.start.line,
                          frame.function.empty() ? "" : ", in ", frame.function);
  auto line = frame.source.substr(0, frame.source.find_first_of("\r\n"));
  const auto indent = line.find_first_not_of(" \t");
  if (indent == std::string_view::npos) {
    return text;
  }
  line.remove_prefix(indent);
  text += fmt::format("    {}\n", line);
  return frame.underline ? text + underline(frame, indent, line.size()) : text;
}

/// The exception as CPython prints it.
std::string traceback(const Exception& exception) {
  const auto& frames = exception.frames;
  std::string text = frames.empty() ? "" : "Traceback (most recent call last):\n";
  for (auto first = frames.begin(); first != frames.end();) {
    const auto next =
        std::find_if(first, frames.end(), [&](const StackFrame& frame) { return frame != *first; });
    const auto count = next - first;
    for (auto shown = std::min(count, repeats_shown); shown > 0; --shown) {
      text += describe(*first);
    }
    if (const auto hidden = count - repeats_shown; hidden > 0) {
      text += fmt::format("  [Previous line repeated {} more time{}]\n", hidden,
                          hidden == 1 ? "" : "s");
    }
    first = next;
  }
  return text + fmt::format("{}{}{}\n", exception.type, exception.message.empty() ? "" : ": ",
                            exception.message);
}

constexpr std::uint32_t protocol_version = 2;
constexpr std::size_t length_bytes = 4;

// The worker's recursion limit is 1,000.
constexpr std::size_t max_stack_frames = 2048;

// The worker counts its type checker's caches, which reach about 9 MB, against the memory limit.
constexpr std::uint64_t type_checker_bytes = std::uint64_t{12} << 20;

enum class Request : std::uint32_t {
  configure = 1,
  feed = 3,
  resume_call = 4,
  resume_name_lookup = 5,
  reset = 9,
  abort_feed = 11,
};

enum class Reply : std::uint32_t {
  print = 1,
  function_call = 2,
  os_call = 3,
  name_lookup = 4,
  complete = 6,
  error = 7,
  typing_error = 8,
  ok = 10,
  fatal_error = 11,
};

// Builds one message. Protozero's nested writers drop an empty message, which here has a meaning.
class MessageBuilder {
 public:
  MessageBuilder& number(std::uint32_t field, std::uint64_t value) {
    protozero::pbf_writer{bytes_}.add_uint64(field, value);
    return *this;
  }

  MessageBuilder& text(std::uint32_t field, std::string_view value) {
    protozero::pbf_writer{bytes_}.add_bytes(field, value.data(), value.size());
    return *this;
  }

  MessageBuilder& child(std::uint32_t field, const MessageBuilder& value) {
    return text(field, value.bytes_);
  }

  std::string frame(Request request) const {
    MessageBuilder outer;
    outer.bytes_.resize(length_bytes);
    outer.child(static_cast<std::uint32_t>(request), *this);
    const auto length = outer.bytes_.size() - length_bytes;
    for (std::size_t at = 0; at < length_bytes; ++at) {
      outer.bytes_[at] = static_cast<char>(length >> (8 * at));
    }
    return std::move(outer.bytes_);
  }

 private:
  std::string bytes_;
};

std::size_t frame_length(std::string_view bytes) {
  std::size_t length = 0;
  for (std::size_t at = 0; at < length_bytes; ++at) {
    length |= std::size_t{static_cast<unsigned char>(bytes[at])} << (8 * at);
  }
  return length;
}

Suspended refuse_call(std::uint64_t call_id, const MessageBuilder& outcome) {
  return {MessageBuilder{}.number(1, call_id).child(2, outcome).frame(Request::resume_call)};
}

Position decode_position(const Message& position) {
  return {.line = static_cast<std::uint32_t>(position.number(1)),
          .column = static_cast<std::uint32_t>(position.number(2))};
}

StackFrame decode_stack_frame(const Message& fields) {
  StackFrame frame{.start = decode_position(fields.child(2)),
                   .end = decode_position(fields.child(3)),
                   .source = fields.text(5),
                   .underline = fields.number(6) == 0};
  if (fields.number(7) != 0) {
    frame.function = {};
  } else if (const auto name = fields.text(4); !name.empty()) {
    frame.function = name;
  }
  return frame;
}

Failed decode_exception(const Message& fields) {
  Exception exception{.type = fields.text(1), .message = fields.text(2)};
  auto frames = fields.repeated(3);
  for (auto frame = frames.next(); frame && exception.frames.size() < max_stack_frames;
       frame = frames.next()) {
    exception.frames.push_back(decode_stack_frame(Message{*frame}));
  }
  return {.report = traceback(exception),
          .out_of_memory = exception.type == "MemoryError" &&
                           exception.message.starts_with("memory limit exceeded")};
}

// Fields from 20 on carry figures about the session, and may stand on either side of the event.
std::uint32_t event_field(std::string_view frame) {
  protozero::pbf_reader fields{frame.data(), frame.size()};
  while (fields.next()) {
    if (fields.tag() < 20) {
      return fields.wire_type() == protozero::pbf_wire_type::length_delimited ? fields.tag() : 0;
    }
    fields.skip();
  }
  return 0;
}

Result<Event> decode(std::string_view frame) {
  const auto field = event_field(frame);
  const auto event = Message{frame}.child(field);
  switch (static_cast<Reply>(field)) {
    case Reply::ok:
      return Ready{};
    case Reply::print:
      return Printed{event.number(1) == 2 ? OutputStream::err : OutputStream::out, event.text(2)};
    case Reply::function_call:  // "Not found", which raises NameError.
      return refuse_call(event.number(4), MessageBuilder{}.text(4, event.text(1)));
    case Reply::os_call:  // "Not handled", which raises PermissionError or RuntimeError.
      return refuse_call(event.number(1), MessageBuilder{}.text(5, ""));
    case Reply::name_lookup:  // "Undefined", which raises NameError.
      return Suspended{MessageBuilder{}.text(2, "").frame(Request::resume_name_lookup)};
    case Reply::complete:
      return Completed{event.text(1)};
    case Reply::error:
      return decode_exception(event.child(1));
    case Reply::typing_error:
      return Failed{.report = std::string{event.text(1)}};
    case Reply::fatal_error:
      return fail(Errc::internal, "it reported: {}", event.text(1).substr(0, 1024));
  }
  return fail(Errc::internal, "it sent an event of unknown kind {}", field);
}

}  // namespace

std::string encode_run(std::string_view source, std::uint64_t memory, bool type_check) {
  const auto limit = type_check ? std::max(memory, memory + type_checker_bytes) : memory;
  // A flush interval of zero sends each line at once, so that a kill loses none.
  const auto configure = MessageBuilder{}
                             .text(1, "main.py")
                             .child(2, MessageBuilder{}.number(2, limit))
                             .number(3, type_check ? 1 : 0)
                             .number(9, protocol_version)
                             .number(10, 0)
                             .frame(Request::configure);
  return MessageBuilder{}.frame(Request::reset) + configure +
         MessageBuilder{}.text(1, source).frame(Request::feed);
}

std::string encode_abort(std::string_view message) {
  return MessageBuilder{}
      .child(1, MessageBuilder{}.text(1, "RuntimeError").text(2, message))
      .frame(Request::abort_feed);
}

Result<std::optional<Event>> take_event(std::string_view& bytes) {
  if (bytes.size() < length_bytes) {
    return std::nullopt;
  }
  const auto length = frame_length(bytes);
  if (length > max_frame_bytes) {
    return fail(Errc::resource_exhausted,
                "it sent {} bytes at once, and the limit is {} MiB. Print a large value instead of "
                "ending on it",
                length, max_frame_bytes >> 20);
  }
  if (bytes.size() < length_bytes + length) {
    return std::nullopt;
  }
  const auto frame = bytes.substr(length_bytes, length);
  bytes.remove_prefix(length_bytes + length);
  try {
    HUTCH_LET(event, decode(frame));
    return std::move(event);
  } catch (const protozero::exception& error) {
    return fail(Errc::internal, "it sent a malformed frame: {}", error.what());
  }
}

bool reports_out_of_memory(std::string_view stderr_text) {
  return stderr_text.find("exceeds the memory limit") != std::string_view::npos;
}

}  // namespace hutch::monty
