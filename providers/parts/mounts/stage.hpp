#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <hutch/storage/owner.hpp>

namespace hutch {

/// The host directories that bubblewrap binds. Started by root, it runs as an identity that cannot
/// walk to them, and it resolves even a descriptor by its path. So root first binds them, in a
/// private mount namespace, at paths that anyone can walk to. For other users this does nothing.
class Stage {
 public:
  /// The path to give bubblewrap for a directory on the host.
  std::string add(const std::filesystem::path& directory);

  /// Binds a host directory, if it is still there, inside a path that `add` gave, which saves
  /// bubblewrap a bind of its own. False if there is no stage, and bubblewrap must do it.
  bool nest(const std::filesystem::path& directory, const std::string& target);

  /// For the child that is about to execute bubblewrap: makes the paths real and becomes
  /// `sandbox_owner()`. It makes system calls only, and returns zero or an errno. A child that
  /// shares its parent's memory clears the parent's dumpable flag here.
  int enter() const noexcept;

 private:
  struct Binding {
    std::string source{};
    std::string target{};
  };

  int bind_all() const noexcept;

  std::optional<Owner> owner_ = sandbox_owner();
  std::vector<Binding> bindings_;
  std::vector<Binding> nested_;
};

}  // namespace hutch
