#include <dirent.h>
#include <fcntl.h>

#include <hutch/providers/parts/file_service/server/file_sieve.hpp>
#include <hutch/providers/parts/file_service/server/reading.hpp>
#include <hutch/providers/parts/file_service/server/root_walk.hpp>
#include <hutch/providers/parts/file_service/server/tree_walk.hpp>

namespace hutch::file_server {
namespace {

class RootTree final : public WalkedTree {
 public:
  RootTree(const Root& root, const WalkOptions& options, WalkVisitor& visitor, Threads threads)
      : root_(root), sieve_(root, options, visitor, threads) {}

  Outcome<FileInfo> describe(const std::string& directory, const std::string& name) override {
    if (directory != open_path_) {
      open_ = root_.open(directory, O_PATH | O_DIRECTORY);
      open_path_ = directory;
    }
    HUTCH_PASS(open_);
    struct stat status {};
    HUTCH_PASS(checked(::fstatat(open_->get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW)));
    FileInfo info{.type = type_of(status.st_mode),
                  .size = static_cast<std::uint64_t>(status.st_size),
                  .modified_at = time_of(status.st_mtim)};
    if (info.type == FileType::symlink) {
      info.symlink_target = read_link(open_->get(), name.c_str()).value_or("");
    }
    return info;
  }

  Outcome<void> list(const std::string& directory, const OnName& on_name) override {
    const auto opened = root_.open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    HUTCH_PASS(opened);
    const auto listed = for_each_entry(*opened, [&](const dirent64& entry) {
      // Some file systems leave the type out.
      const auto type = entry.d_type != DT_UNKNOWN
                            ? type_of(DTTOIF(entry.d_type))
                            : describe(directory, entry.d_name).value_or(FileInfo{}).type;
      return on_name(entry.d_name, type) ? Outcome<void>{} : fault(ECANCELED);
    });
    return listed || listed.error() == ECANCELED ? Outcome<void>{} : listed;
  }

  Outcome<std::string> read(const std::string& path, std::size_t limit) override {
    return read_whole(root_, path, limit);
  }

  bool offer(const WalkedEntry& file, const KeepGoing& keep_going) override {
    return sieve_.offer(file, keep_going);
  }

  void finish(LeftOut& left_out, const KeepGoing& keep_going) override {
    sieve_.finish(left_out, keep_going);
  }

 private:
  const Root& root_;
  FileSieve sieve_;
  /// The directory of the last entry that was described.
  std::string open_path_;
  Outcome<Fd> open_;
};

}  // namespace

Outcome<LeftOut> walk_root(const Root& root, const std::string& path, const WalkOptions& options,
                           WalkVisitor& visitor, const KeepGoing& keep_going, Threads threads) {
  RootTree tree{root, options, visitor, threads};
  return walk_tree(tree, path, options, visitor, keep_going);
}

}  // namespace hutch::file_server
