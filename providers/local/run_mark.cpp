#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tuple>

#include <hutch/providers/local/run_mark.hpp>
#include <hutch/providers/parts/file_service/server/pending_file.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/tree_walk.hpp>

namespace hutch::local {
namespace {

using storage::TreeEntry;

std::filesystem::path mark_of(const std::filesystem::path& tree) {
  return tree.parent_path() / "running";
}

class Sweeper final : public storage::TreeVisitor {
 public:
  Result<void> enter(const TreeEntry& directory) override {
    depth_ += is_leftover(directory) ? 1 : 0;
    return {};
  }

  Result<void> leave(const TreeEntry& directory) override {
    if (depth_ > 0) {
      --depth_;
      ::unlinkat(directory.parent, directory.name, AT_REMOVEDIR);
    }
    return {};
  }

  Result<void> visit(const TreeEntry& entry) override {
    if (is_leftover(entry)) {
      ::unlinkat(entry.parent, entry.name, 0);
    }
    return {};
  }

 private:
  bool is_leftover(const TreeEntry& entry) const {
    return depth_ > 0 || file_server::is_temporary(entry.name);
  }

  /// How far the walk is within a temporary directory.
  std::size_t depth_ = 0;
};

}  // namespace

std::optional<std::chrono::system_clock::time_point> run_began(const std::filesystem::path& tree) {
  struct stat status {};
  if (::lstat(mark_of(tree).c_str(), &status) != 0) {
    return std::nullopt;
  }
  return std::chrono::system_clock::time_point{std::chrono::seconds{status.st_mtim.tv_sec} +
                                               std::chrono::nanoseconds{status.st_mtim.tv_nsec}};
}

void begin_run(const std::filesystem::path& tree, const std::stop_token& stop) {
  const auto mark = mark_of(tree);
  if (::mknod(mark.c_str(), S_IFREG | 0600, 0) != 0 && errno == EEXIST) {
    Sweeper sweeper;
    std::ignore = storage::as_every_owner([&] { return walk_tree(tree, sweeper, {.stop = stop}); });
    ::utimensat(AT_FDCWD, mark.c_str(), nullptr, 0);
  }
}

void end_run(const std::filesystem::path& tree) {
  ::unlink(mark_of(tree).c_str());
}

}  // namespace hutch::local
