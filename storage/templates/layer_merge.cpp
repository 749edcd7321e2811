#include <fcntl.h>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/templates/layer_merge.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch::storage {
namespace {

class Merger final : public TreeVisitor {
 public:
  explicit Merger(const std::filesystem::path& merged) : merged_(merged) {}

  Result<void> enter(const TreeEntry& directory) override {
    const char* name = directory.is_root() ? merged_.c_str() : directory.name;
    EntryStatus present;
    const bool adds = read_status(cursor_.fd(), name, present) && S_ISDIR(present.st_mode) &&
                      !is_opaque(descriptor_path(directory.fd));
    if (!adds && !directory.is_root()) {
      HUTCH_TRY(remove_tree(descriptor_path(cursor_.fd(), name)));
      HUTCH_TRY(check(::mkdirat(cursor_.fd(), name, S_IRWXU) == 0, directory));
    }
    HUTCH_TRY(check(::fchmodat(cursor_.fd(), name, S_IRWXU, 0) == 0, directory));
    Fd opened = open_directory(cursor_.fd(), name);
    HUTCH_TRY(check(static_cast<bool>(opened), directory));
    cursor_.descend(std::move(opened));
    return {};
  }

  Result<void> leave(const TreeEntry& directory) override {
    HUTCH_LET(left, cursor_.ascend());
    const Finish finish{.owner = sandbox_owner(),
                        .mode = directory.status.st_mode,
                        .modified = directory.status.st_mtim};
    return check(apply(finish, left.get()), directory);
  }

  Result<void> visit(const TreeEntry& entry) override {
    HUTCH_TRY(remove_tree(descriptor_path(cursor_.fd(), entry.name)));
    return check(is_whiteout(entry.status) ||
                     ::linkat(entry.parent, entry.name, cursor_.fd(), entry.name, 0) == 0,
                 entry);
  }

 private:
  static Result<void> check(bool succeeded, const TreeEntry& entry) {
    return succeeded ? Result<void>{} : entry_failure("merge", entry);
  }

  const std::filesystem::path& merged_;
  DirectoryCursor cursor_;
};

}  // namespace

Result<void> merge_layer(const std::filesystem::path& layer, const std::filesystem::path& merged,
                         const std::stop_token& stop) {
  Merger merger{merged};
  return walk_tree(layer, merger, {.stop = stop});
}

}  // namespace hutch::storage
