#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include <hutch/platform/posix/signal_block.hpp>
#include <hutch/providers/parts/file_service/server/pending_file.hpp>
#include <hutch/providers/parts/file_service/server/rewriting.hpp>

namespace hutch::file_server {
namespace {

Outcome<void> write_at(const Fd& file, std::string_view bytes, off_t offset) {
  while (!bytes.empty()) {
    const auto written =
        retry_interrupted([&] { return ::pwrite(file.get(), bytes.data(), bytes.size(), offset); });
    HUTCH_PASS(checked(written));
    bytes.remove_prefix(written);
    offset += written;
  }
  // A network file system may report a full disk only when the data is flushed.
  return checked(::fdatasync(file.get()));
}

Outcome<std::string> read_start(const Fd& file, std::size_t size) {
  std::string bytes(size, '\0');
  const auto count = retry_interrupted([&] { return ::pread(file.get(), bytes.data(), size, 0); });
  HUTCH_PASS(checked(count));
  bytes.resize(count);
  return bytes;
}

/// Writes into the file itself. The part that makes the file longer goes first, so that a full disk
/// is noticed before any old byte is overwritten. After a later failure the old bytes are put back.
Outcome<void> overwrite(const Fd& file, off_t old_size, std::string_view content) {
  const auto old_start = read_start(file, std::min<std::size_t>(old_size, content.size()));
  HUTCH_PASS(old_start);
  const SignalBlock uninterrupted;
  auto written = write_at(file, content.substr(old_start->size()), std::ssize(*old_start));
  if (written) {
    written = write_at(file, content.substr(0, old_start->size()), 0);
    if (!written) {
      std::ignore = write_at(file, *old_start, 0);
    }
  }
  const auto resized = checked(::ftruncate(file.get(), written ? std::ssize(content) : old_size));
  return written ? resized : written;
}

/// Puts a new file in the old one's place, which is atomic. Returns false, having changed nothing,
/// if that is not allowed or the new file would differ in more than its content.
Outcome<bool> replace(const Root& root, Place place, const Fd& old, std::uint32_t mode,
                      std::string_view content) {
  auto pending = PendingFile::open(root, std::move(place), mode);
  if (!pending) {
    const auto cause = pending.error();
    return cause == EACCES || cause == EPERM || cause == EROFS ? Outcome<bool>{false}
                                                               : fault(cause);
  }
  if (!pending->can_stand_in_for(old)) {
    return false;
  }
  HUTCH_PASS(pending->append(content));
  const auto committed = pending->commit();
  if (!committed && (committed.error() == holds_mount || committed.error() == EPERM)) {
    return false;
  }
  HUTCH_PASS(committed);
  return true;
}

}  // namespace

Outcome<void> rewrite(const Root& root, const std::string& path, std::string_view content,
                      std::optional<std::uint32_t> mode) {
  auto target = find_write_target(root, path);
  HUTCH_PASS(target);
  auto& place = target->place;
  if (!target->old) {
    auto pending = PendingFile::open(root, std::move(place), mode.value_or(0644));
    HUTCH_PASS(pending);
    HUTCH_PASS(pending->append(content));
    return pending->commit();
  }
  // The kernel would let root write to a read-only file.
  if ((target->old->st_mode & 0222) == 0) {
    return fault(read_only);
  }
  const Fd file{::openat(place.directory.get(), place.name.c_str(),
                         O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) < 0) {
    return fault();
  }
  if (!S_ISREG(status.st_mode)) {
    return fault(not_regular);
  }
  if (status.st_nlink == 1) {
    const auto replaced = replace(root, std::move(place), file, status.st_mode, content);
    HUTCH_PASS(replaced);
    if (*replaced) {
      return {};
    }
  }
  return overwrite(file, status.st_size, content);
}

}  // namespace hutch::file_server
