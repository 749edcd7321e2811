#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/commands.hpp>

namespace hutch::guest {

/// What all commands of one sandbox start from.
struct CommandDefaults {
  Env env{};
  /// An absolute path.
  std::string working_directory{};
  /// HOME and the like, for a command that names no user. One that does gets its account's.
  Env own_users_env{};
  /// What a command that names another user gets in their place.
  Env other_users_env{};
  /// Whom the guest is to look up when no user is named, if that is needed for the groups.
  std::string own_user{};
  /// Whether `root` is another name for the guest's own user.
  bool root_is_own_user = false;
  /// Why the guest can be no other user, if it cannot, and the cure.
  std::string why_one_user = "it runs as one user";
  /// Whether commands may have another id on the host than this program.
  bool has_other_ids = false;
  /// The RLIMIT_FSIZE of a command that starts now.
  std::function<std::optional<std::uint64_t>()> max_file_size{};
};

/// A command, ready to be sent to a subreaper.
struct Request {
  std::string packet{};
  std::vector<Fd> attached{};
  /// Where it is to run, and as whom.
  std::string directory{};
  std::string user{};
  /// The runtime's ends of its pipes, which do not block. A terminal has none.
  Fd out{};
  Fd err{};
  Fd in{};
};

/// `path` if it is absolute, and otherwise that path from `base`.
std::string resolve_directory(const std::string& base, const std::string& path);

/// What to tell the guest for a call that names `user`, which may be empty.
std::string user_to_send(const std::string& user, const CommandDefaults& defaults);

/// The error for what the guest answered to that.
Failure user_failure(int error, const std::string& user, const CommandDefaults& defaults);

Result<Request> make_request(const Launch& launch, const CommandDefaults& defaults);

}  // namespace hutch::guest
