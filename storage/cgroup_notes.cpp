#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include <system_error>
#include <thread>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/cgroup_notes.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/tree_walk.hpp>

// A note is a symlink, which is written in one step. It points to PARENT/hutch-IDENTITY.

namespace hutch::storage {
namespace {

constexpr std::string_view note_prefix = "cgroups-";
constexpr std::string_view group_prefix = "hutch-";

class GroupRemover final : public TreeVisitor {
 public:
  /// A frozen process would never notice that its runtime is gone.
  Result<void> enter(const TreeEntry& group) override {
    set(group, "freezer.state", "THAWED");
    set(group, "cgroup.freeze", "0");
    return {};
  }

  Result<void> leave(const TreeEntry& group) override {
    ::unlinkat(group.parent, group.name, AT_REMOVEDIR);
    return {};
  }

 private:
  static void set(const TreeEntry& group, const char* control, std::string_view value) {
    if (const Fd file{::openat(group.fd, control, O_WRONLY | O_CLOEXEC)}) {
      write_at(file.get(), value, 0);
    }
  }
};

bool is_cgroup(const std::filesystem::path& path) {
  struct statfs system {};
  return ::statfs(path.c_str(), &system) == 0 &&
         (system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC);
}

/// Empty for a file that is no note, and only has such a name.
std::filesystem::path target_of(const std::filesystem::path& note) {
  std::error_code ignored;
  auto target = std::filesystem::read_symlink(note, ignored);
  return target.filename().native().starts_with(group_prefix) ? target : std::filesystem::path{};
}

/// Makes one attempt, and says whether the note has nothing left to stand for.
bool settle(const std::filesystem::path& target) {
  const auto parent = target.parent_path();
  const std::string prefix = target.filename();
  if (!is_cgroup(parent)) {
    return true;
  }
  const auto groups = [&] {
    return list_directory(parent, prefix).value_or(std::vector<std::string>{});
  };
  for (const std::string& name : groups()) {
    GroupRemover remover;
    std::ignore = walk_tree(parent / name, remover, {});
  }
  return groups().empty();
}

}  // namespace

Result<void> note_cgroups(const std::filesystem::path& state, const std::filesystem::path& parent,
                          std::string_view identity) {
  const auto note = state / fmt::format("{}{}", note_prefix, make_uid());
  const auto target = parent / fmt::format("{}{}", group_prefix, identity);
  if (::symlink(target.c_str(), note.c_str()) != 0) {
    return path_failure("write", note);
  }
  return {};
}

void remove_noted_cgroups(const std::filesystem::path& state) {
  const Deadline deadline = deadline_after(std::chrono::seconds{2});
  auto notes = list_directory(state, note_prefix).value_or(std::vector<std::string>{});
  while (true) {
    // Each round takes every note: one hierarchy's groups may wait for another's to be thawed.
    std::erase_if(notes, [&](const std::string& name) {
      const auto target = target_of(state / name);
      return target.empty() || (settle(target) && ::unlink((state / name).c_str()) == 0);
    });
    if (notes.empty() || Deadline::clock::now() > deadline) {
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }
}

}  // namespace hutch::storage
