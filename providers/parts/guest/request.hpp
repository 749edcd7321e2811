#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/commands.hpp>
#include <hutch/storage/owner.hpp>

namespace hutch::guest {

/// What all commands of one sandbox start from.
struct CommandDefaults {
  Env env{};
  /// An absolute path.
  std::string working_directory{};
  /// Who commands are on the host, if not this program's user.
  std::optional<Owner> owner{};
  /// The RLIMIT_FSIZE of a command that starts now.
  std::function<std::optional<std::uint64_t>()> max_file_size{};
};

/// A command, ready to be sent to a subreaper.
struct Request {
  std::string packet{};
  std::vector<Fd> attached{};
  /// Where it is to run.
  std::string directory{};
  /// The runtime's ends of its pipes, which do not block. A terminal has none.
  Fd out{};
  Fd err{};
  Fd in{};
};

/// `path` if it is absolute, and otherwise that path from `base`.
std::string resolve_directory(const std::string& base, const std::string& path);

Result<Request> make_request(const Launch& launch, const CommandDefaults& defaults);

}  // namespace hutch::guest
