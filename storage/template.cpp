#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/host_ids.hpp>
#include <hutch/storage/template.hpp>
#include <hutch/storage/template_layout.hpp>

namespace hutch {
namespace {

class HeldTemplate : public TemplateInfo {
 public:
  HeldTemplate(TemplateInfo info, storage::FileLock lock)
      : TemplateInfo(std::move(info)), lock_(std::move(lock)) {}

 private:
  storage::FileLock lock_;
};

}  // namespace

Result<std::filesystem::path> default_template_directory() {
  return storage::user_directory({.variable = "HUTCH_TEMPLATE_DIR",
                                  .xdg_variable = "XDG_DATA_HOME",
                                  .xdg_default = ".local/share",
                                  .folder = "hutch/templates"});
}

Result<std::shared_ptr<const TemplateInfo>> hold_template(const std::filesystem::path& directory,
                                                          const std::string& name) {
  HUTCH_LET(layout, storage::TemplateLayout::at(directory));
  HUTCH_LET(file, layout.manifest(name));
  storage::FileLock lock{Fd{::open(file.c_str(), O_RDONLY | O_CLOEXEC)}};
  struct stat status {};
  if (!lock.acquire(LOCK_SH) || ::fstat(lock.fd(), &status) != 0) {
    return errno == ENOENT ? layout.missing(name) : storage::path_failure("read", file);
  }
  // A removal may have come between opening the file and locking it.
  if (status.st_nlink == 0) {
    return layout.missing(name);
  }
  if (status.st_uid != ::geteuid()) {
    return fail(Errc::permission_denied,
                "The template '{}' belongs to another user; import it into a directory of your own",
                name);
  }
  HUTCH_LET(bytes, storage::read_small_file(lock.fd(), file));
  HUTCH_LET(manifest, layout.decode(bytes, file));
  if (manifest.info.has_owners) {
    HUTCH_LET(ids, host_ids());
    if (ids->subordinate && ids->subordinate != manifest.subordinate) {
      return fail(Errc::invalid_config,
                  "The template '{}' was imported with the subordinate ids from {}:{}, and this "
                  "user now has others. Put those back in /etc/subuid and /etc/subgid",
                  name, manifest.subordinate.user, manifest.subordinate.group);
    }
  }
  return std::shared_ptr<const TemplateInfo>{
      std::make_shared<HeldTemplate>(std::move(manifest.info), std::move(lock))};
}

}  // namespace hutch
