#include <algorithm>
#include <cstring>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/docker/wire/frames.hpp>

namespace hutch::docker {
namespace {

// Both ends run on one architecture, since the agent is this build's own program.
struct FrameHeader {
  std::uint32_t kind = 0;
  std::uint32_t error = 0;
  std::uint64_t size = 0;
  std::uint64_t id = 0;
  std::array<std::uint64_t, 4> numbers{};
};

constexpr std::uint64_t reports_start = 1;
constexpr std::uint64_t opens_stdin = 2;
constexpr std::uint64_t has_terminal = 4;

}  // namespace

std::string encode(const Frame& frame) {
  const FrameHeader header{static_cast<std::uint32_t>(frame.kind), frame.error, frame.data.size(),
                           frame.id, frame.numbers};
  std::string bytes{reinterpret_cast<const char*>(&header), sizeof header};
  return bytes.append(frame.data.view());
}

Result<std::optional<Frame>> take_frame(std::string_view& unread) {
  FrameHeader header;
  if (unread.size() < sizeof header) {
    return std::nullopt;
  }
  std::memcpy(&header, unread.data(), sizeof header);
  if (header.kind > static_cast<std::uint32_t>(Kind::bridge_abort) ||
      header.error > static_cast<std::uint32_t>(Errc::internal) || header.size > max_frame_data) {
    return fail(Errc::sandbox_lost, "The container's agent sent something that is no frame");
  }
  if (unread.size() - sizeof header < header.size) {
    return std::nullopt;
  }
  const auto data = unread.substr(sizeof header, header.size);
  unread.remove_prefix(sizeof header + header.size);
  return Frame{static_cast<Kind>(header.kind), header.id, header.numbers, Bytes{std::string{data}},
               header.error};
}

Frame error_frame(Kind kind, std::uint64_t id, const Error& error) {
  return {kind, id, {}, Bytes{error.message}, static_cast<std::uint32_t>(error.code)};
}

Result<Bytes> content_of(const Frame& frame) {
  if (frame.error != 0) {
    return Failure{Error{static_cast<Errc>(frame.error), std::string{frame.data.view()}}};
  }
  return frame.data;
}

// The texts of a valid command hold no NUL, so a NUL ends each.
Frame launch_frame(Kind kind, std::uint64_t id, const Launch& launch) {
  const auto& command = launch.command;
  std::string texts;
  const auto add = [&](const std::string& text) { texts.append(text).push_back('\0'); };
  add(command.cwd);
  add(command.shell);
  std::for_each(command.argv.begin(), command.argv.end(), add);
  for (const auto& [name, value] : command.env) {
    add(name);
    add(value);
  }
  const auto flags = (launch.report_start ? reports_start : 0) |
                     (command.open_stdin ? opens_stdin : 0) | (command.terminal ? has_terminal : 0);
  const auto size = command.terminal.value_or(TerminalSize{});
  return {kind, id, {flags, command.argv.size(), size.columns, size.rows}, Bytes{std::move(texts)}};
}

Launch launch_in(const Frame& frame) {
  const auto [flags, arguments, columns, rows] = frame.numbers;
  auto texts = frame.data.view();
  const auto take = [&] {
    std::string text{texts.substr(0, texts.find('\0'))};
    texts.remove_prefix(std::min(text.size() + 1, texts.size()));
    return text;
  };
  Launch launch{.report_start = (flags & reports_start) != 0};
  auto& command = launch.command;
  command.cwd = take();
  command.shell = take();
  while (command.argv.size() < arguments && !texts.empty()) {
    command.argv.push_back(take());
  }
  while (!texts.empty()) {
    auto name = take();
    command.env[std::move(name)] = take();
  }
  command.open_stdin = (flags & opens_stdin) != 0;
  if ((flags & has_terminal) != 0) {
    command.terminal = {static_cast<std::uint16_t>(columns), static_cast<std::uint16_t>(rows)};
  }
  return launch;
}

Frame exit_frame(std::uint64_t id, const Result<Exit>& exit) {
  if (!exit) {
    return error_frame(Kind::finished, id, exit.error());
  }
  return {Kind::finished,
          id,
          {static_cast<std::uint64_t>(exit->ending), static_cast<std::uint64_t>(exit->exit_code),
           static_cast<std::uint64_t>(exit->cpu_time.count()), exit->peak_memory}};
}

Result<Exit> exit_in(const Frame& frame) {
  HUTCH_TRY(content_of(frame));
  const auto [ending, code, cpu_time, peak_memory] = frame.numbers;
  if (ending > static_cast<std::uint64_t>(Ending::out_of_memory) || code > 255) {
    return fail(Errc::internal, "The container's agent reported an impossible ending");
  }
  return Exit{static_cast<Ending>(ending), static_cast<int>(code),
              std::chrono::microseconds{cpu_time}, peak_memory};
}

}  // namespace hutch::docker
