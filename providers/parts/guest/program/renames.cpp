#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstdio>
#include <optional>
#include <string>

#include <hutch/providers/parts/file_service/server/inherited.hpp>
#include <hutch/providers/parts/guest/program/caller.hpp>
#include <hutch/providers/parts/guest/program/renames.hpp>

namespace hutch::guest {
namespace {

using file_server::Place;

struct PathArgument {
  int directory = AT_FDCWD;
  std::uint64_t address = 0;
};

struct RenameCall {
  PathArgument from{};
  PathArgument to{};
  unsigned flags = 0;
};

std::optional<RenameCall> decode_rename(const seccomp_notif& call) {
  const auto& argument = call.data.args;
  RenameCall decoded{.from = {static_cast<int>(argument[0]), argument[1]},
                     .to = {static_cast<int>(argument[2]), argument[3]}};
  switch (call.data.nr) {
// Newer architectures have only the most general call.
#ifdef SYS_rename
    case SYS_rename:
      return RenameCall{.from = {.address = argument[0]}, .to = {.address = argument[1]}};
#endif
#ifdef SYS_renameat
    case SYS_renameat:
      return decoded;
#endif
    case SYS_renameat2:
      decoded.flags = static_cast<unsigned>(argument[4]);
      return decoded;
    default:
      return std::nullopt;
  }
}

struct CallersPath {
  Fd start{};
  std::string text{};
};

std::optional<CallersPath> read_argument(const Caller& caller, PathArgument argument) {
  auto text = caller.read_path(argument.address);
  Fd start = text ? caller.open_start(argument.directory, *text) : Fd{};
  return start ? std::optional{CallersPath{std::move(start), std::move(*text)}} : std::nullopt;
}

// Through a magic link in /proc, the path could reach this process's own descriptors.
Fd open_handle(const Fd& start, const std::string& path, unsigned flags, unsigned resolve = 0) {
  const open_how how{
      .flags = O_PATH | O_CLOEXEC | flags, .mode = 0, .resolve = RESOLVE_NO_MAGICLINKS | resolve};
  return Fd{static_cast<int>(::syscall(SYS_openat2, start.get(), path.c_str(), &how, sizeof how))};
}

bool may_be_inherited(const Caller& caller, PathArgument argument,
                      std::chrono::system_clock::time_point started) {
  const auto path = read_argument(caller, argument);
  if (!path) {
    return false;
  }
  const Fd file = path->text.starts_with('/')
                      ? open_handle(caller.open_root(), path->text, O_NOFOLLOW, RESOLVE_IN_ROOT)
                      : open_handle(path->start, path->text, O_NOFOLLOW);
  struct statx status {};
  if (::statx(file.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) != 0) {
    // A symlink on the way may lead elsewhere for a caller that has changed its root.
    return path->text.find('/') != std::string::npos;
  }
  // An overlay gives one link to a directory that it merges from several layers.
  const auto born = std::chrono::seconds{status.stx_btime.tv_sec} +
                    std::chrono::nanoseconds{status.stx_btime.tv_nsec};
  return S_ISDIR(status.stx_mode) && (status.stx_nlink == 1 || born < started.time_since_epoch());
}

/// The last part of a path, in the directory before it. It is absent if the path is one that the
/// kernel should find the error for.
std::optional<Place> locate(const CallersPath& path) {
  const auto text = path.text.substr(0, path.text.find_last_not_of('/') + 1);
  const auto start = text.rfind('/') + 1;
  Place place{.directory = open_handle(path.start, text.substr(0, start) + ".", O_DIRECTORY),
              .name = text.substr(start)};
  if (!place.directory || place.name.empty() || place.name == "." || place.name == "..") {
    return std::nullopt;
  }
  return place;
}

bool holds_directory(const Place& place) {
  struct stat status {};
  return ::fstatat(place.directory.get(), place.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         S_ISDIR(status.st_mode);
}

}  // namespace

bool is_rename(const seccomp_notif& call) {
  return decode_rename(call).has_value();
}

bool may_rename_inherited(int listener, const seccomp_notif& call,
                          std::chrono::system_clock::time_point started) {
  const Caller caller{listener, call};
  const auto [from, to, flags] = decode_rename(call).value_or(RenameCall{});
  return may_be_inherited(caller, from, started) ||
         ((flags & RENAME_EXCHANGE) != 0 && may_be_inherited(caller, to, started));
}

void carry_out_rename(int listener, const seccomp_notif& call) {
  Caller caller{listener, call};
  const auto decoded = decode_rename(call).value_or(RenameCall{});
  const auto from_path = read_argument(caller, decoded.from);
  const auto to_path = read_argument(caller, decoded.to);
  if (!from_path || !to_path || (decoded.flags & RENAME_WHITEOUT) != 0 || !caller.become()) {
    return continue_call(listener, call.id);
  }
  const auto from = locate(*from_path);
  const auto to = locate(*to_path);
  const bool exchanges = (decoded.flags & RENAME_EXCHANGE) != 0;
  if (!from || !to || !(holds_directory(*from) || (exchanges && holds_directory(*to)))) {
    return continue_call(listener, call.id);
  }
  const auto renamed =
      file_server::rename_inherited(*from, *to, decoded.flags, [&] { return caller.waits(); });
  finish_call(listener, call.id, renamed ? 0 : -renamed.error());
}

}  // namespace hutch::guest
