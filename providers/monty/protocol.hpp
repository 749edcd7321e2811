#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include <hutch/messages/command.hpp>

/// Version 2 of the protocol of Monty's worker, as pure functions. Later versions number their
/// fields otherwise, which only this, and `printed_value`, know about.
namespace hutch::monty {

/// The largest frame that is taken from a worker.
inline constexpr std::size_t max_frame_bytes = std::size_t{32} << 20;

/// The frames that clear a worker, open a session on it and run `source`. The worker answers with
/// two `Ready` events before it runs anything.
std::string encode_run(std::string_view source, std::uint64_t memory, bool type_check);

/// The frame that ends a suspended run with an exception that it cannot catch.
std::string encode_abort(std::string_view message);

struct Ready {};

struct Printed {
  OutputStream stream = OutputStream::out;
  std::string_view text{};
};

/// The code wants something of the host, and waits.
struct Suspended {
  /// The frame that refuses it.
  std::string refusal{};
};

/// The code ran to its end.
struct Completed {
  /// For `printed_value`.
  std::string_view value{};
};

/// The code raised an exception, or its types do not check. The worker is fit for another run.
struct Failed {
  std::string report{};
  bool out_of_memory = false;
};

/// The views point into the bytes that were decoded.
using Event = std::variant<Ready, Printed, Suspended, Completed, Failed>;

/// Takes the first frame off `bytes`, or nothing if it has not all arrived. Any bytes are safe to
/// give. An error means that the worker is broken, or says that it is.
Result<std::optional<Event>> take_event(std::string_view& bytes);

/// Whether a dead worker's stderr says that its allocator ended it at the memory limit.
bool reports_out_of_memory(std::string_view stderr_text);

}  // namespace hutch::monty
