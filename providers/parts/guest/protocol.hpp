#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

// What the runtime says to the guest and to its subreapers, and what they answer. Each has a
// SOCK_SEQPACKET socket of its own, so running a command does not wake the guest. Both ends are
// built together, so the format needs no version.

namespace hutch::guest {

/// Where the guest finds its socket.
inline constexpr int control_descriptor = 3;

/// The longest text that travels in a packet. A longer one comes in a memory file.
inline constexpr std::size_t max_inline_text = std::size_t{32} << 10;

/// The longest packet, and the longest that has no text.
inline constexpr std::size_t max_bare_packet = 64;
inline constexpr std::size_t max_packet = max_bare_packet + max_inline_text;

/// The most descriptors that come with a packet.
inline constexpr std::size_t max_attachments = 8;

inline constexpr std::uint64_t no_limit = ~std::uint64_t{0};

// From the runtime to the guest. Those with a `call` get a `Reply`.

/// Comes first. Attached: the cgroup files that commands join. Text: a directory to make, if any.
struct Configure {
  /// The RLIMIT_NPROC of every command.
  std::uint64_t max_processes = no_limit;
};

/// Comes next, in a cluster. Attached: the memory file of the node's `FencePage`.
struct HeedFence {};

/// Attached: the socket that the new subreaper serves.
struct AddSubreaper {
  std::uint64_t subreaper = 0;
};

/// Kills a subreaper's descendants for as long as it lives.
struct Kill {
  std::uint64_t subreaper = 0;
};

/// Kills every subreaper, and so every command.
struct KillAll {};

struct Pause {
  std::uint64_t call = 0;
};

struct Resume {
  std::uint64_t call = 0;
};

/// Asks for the CPU time, in nanoseconds, of the living processes that commands have started.
struct MeasureCpu {
  std::uint64_t call = 0;
};

/// Asks for a TCP socket in the guest's network namespace.
struct OpenSocket {
  std::uint64_t call = 0;
  std::int64_t family = 0;
};

/// Attached: the socket that a new file service serves.
struct ServeFiles {
  std::uint64_t call = 0;
};

// From the guest to the runtime.

struct Ready {};

/// A subreaper and all its descendants are gone.
struct Gone {
  std::uint64_t subreaper = 0;
  /// An errno if it could not be started.
  std::int64_t error = 0;
};

struct Reply {
  std::uint64_t call = 0;
  std::int64_t error = 0;
  /// What a `MeasureCpu` asked for.
  std::uint64_t value = 0;
};

// From the runtime to a subreaper. Once that socket is at its end, the subreaper exits with its
// last descendant.

/// Text: the directory, the arguments and the variables, each ended by NUL. Attached: stdout,
/// stderr and stdin, as far as the flags call for them, and then the text if it is not inline.
struct Run {
  static constexpr std::uint32_t report_start = 1;
  static constexpr std::uint32_t has_stdin = 2;
  static constexpr std::uint32_t on_terminal = 4;

  /// Its RLIMIT_FSIZE.
  std::uint64_t max_file_size = no_limit;
  std::uint32_t arguments = 0;
  std::uint32_t variables = 0;
  std::uint32_t flags = 0;
  std::uint16_t columns = 0;
  std::uint16_t rows = 0;
};

/// Signals the command's process group.
struct Signal {
  std::int32_t number = 0;
};

/// Sends SIGTERM to every descendant.
struct Terminate {};

/// Attached: pipes that background processes still hold, to be read and discarded.
struct Drain {};

// From a subreaper to the runtime.

/// Attached: the terminal's master side, if there is one.
struct Started {};

struct Exited {
  /// As `wait` gives it.
  std::int32_t status = 0;
  /// Nonzero if descendants live on.
  std::uint32_t survivors = 0;
  std::uint64_t cpu_microseconds = 0;
  std::uint64_t peak_bytes = 0;
};

/// The command could not be run.
struct Failed {
  enum class Step : std::uint32_t { process, terminal, limits, directory, fence };

  Step step = Step::process;
  std::int32_t error = 0;
};

using Message = std::variant<Configure, AddSubreaper, Kill, KillAll, Pause, Resume, OpenSocket,
                             ServeFiles, Ready, Gone, Reply, Run, Signal, Terminate, Drain, Started,
                             Exited, Failed, HeedFence, MeasureCpu>;

struct Parsed {
  Message message{};
  /// What follows the message in its packet.
  std::string_view text{};
};

std::string encode(const Message& message, std::string_view text = {});

/// Takes any bytes. The fields of the result may hold any value.
std::optional<Parsed> parse(std::string_view packet);

}  // namespace hutch::guest
