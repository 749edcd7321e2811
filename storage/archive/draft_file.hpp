#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <string>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/path_text.hpp>

namespace hutch::storage {

/// A file that takes its name only once it is complete. Where the file system allows, it has no
/// name at all until then, so that a crash leaves nothing.
class DraftFile {
 public:
  explicit DraftFile(const std::filesystem::path& target)
      : target_(target),
        directory_(target.has_parent_path() ? target.parent_path() : "."),
        draft_(directory_ / (".hutch-" + make_uid())) {}
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile() { ::unlink(draft_.c_str()); }

  Result<int> open() {
    // A rename would replace a device or a FIFO, where the caller means to write to it.
    if (struct stat status{}; ::stat(target_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
      return fail(Errc::invalid_argument, "{} is no regular file", quoted_path(target_.native()));
    }
    file_.reset(::open(directory_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
    named_ = !file_;
    if (named_) {
      file_.reset(::open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
    }
    if (!file_) {
      return path_failure("write", target_);
    }
    return file_.get();
  }

  Result<void> publish() const {
    const auto give_name = [&] {
      const std::string open_file = descriptor_path(file_.get());
      return ::linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) ==
             0;
    };
    if (::fsync(file_.get()) != 0 || !(named_ || give_name()) ||
        ::rename(draft_.c_str(), target_.c_str()) != 0) {
      return path_failure("write", target_);
    }
    return sync_directory(directory_);
  }

 private:
  std::filesystem::path target_;
  std::filesystem::path directory_;
  std::filesystem::path draft_;
  Fd file_;
  bool named_ = false;
};

}  // namespace hutch::storage
