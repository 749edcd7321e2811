#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <hutch/messages/bytes.hpp>
#include <hutch/messages/error.hpp>
#include <hutch/platform/frame_buffer.hpp>
#include <hutch/providers/commands.hpp>

// What the runtime and the agent in a container say over their one stream. The agent is put in
// place at every start, so the format needs no version.

namespace hutch::docker {

inline constexpr std::size_t max_frame_data = std::size_t{4} << 20;

enum class Kind : std::uint32_t {
  // To the agent. Those that are calls get an `answer`.
  configure,  ///< A call, and the first frame: a launch whose `cwd` and `env` are the defaults.
  run,
  kill,
  terminate,
  signal,
  input,  ///< A call, for the command in `numbers[0]`.
  close_input,
  resize,
  output_taken,  ///< The oldest output of the stream in `numbers[0]`.
  pause,         ///< A call.
  resume,        ///< A call.
  measure_cpu,   ///< A call, whose answer is a number of nanoseconds in decimal.
  find_user,     ///< A call, for the user in `data`. See `AgentLink::find_user`.
  open_files,    ///< A call, which opens a bridge with the same id.

  // To the runtime
  answer,
  started,
  output,
  finished,

  // Between the two ends of a bridge
  bridge_data,
  bridge_taken,
  bridge_end,
  bridge_abort,
};

struct Frame {
  Kind kind = Kind::answer;
  /// The command, call or bridge.
  std::uint64_t id = 0;
  std::array<std::uint64_t, 4> numbers{};
  Bytes data{};
  /// An `Errc` whose message is `data`, or zero.
  std::uint32_t error = 0;
};

std::string encode(const Frame& frame);

/// Takes the first frame off `unread`, if it is all there. A bad header fails as soon as it is
/// seen.
Result<std::optional<Frame>> take_frame(std::string_view& unread);

using FrameReader = FrameBuffer<take_frame>;

Frame error_frame(Kind kind, std::uint64_t id, const Error& error);

/// A frame's data, or the error that it carries.
Result<Bytes> content_of(const Frame& frame);

Frame launch_frame(Kind kind, std::uint64_t id, const Launch& launch);
Launch launch_in(const Frame& frame);

Frame exit_frame(std::uint64_t id, const Result<Exit>& exit);
Result<Exit> exit_in(const Frame& frame);

}  // namespace hutch::docker
