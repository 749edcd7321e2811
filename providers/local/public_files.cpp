#include <fcntl.h>
#include <sys/stat.h>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/providers/local/public_files.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch::local {
namespace {

bool means_absent(int error) {
  return error == ENOENT || error == EACCES || error == EPERM || error == ENOTDIR ||
         error == ELOOP || error == ENAMETOOLONG;
}

/// Gives no descriptor unless the file is of this `type`, and grants `rights` to everyone.
Result<Fd> open_public(const std::filesystem::path& path, mode_t type, mode_t rights,
                       struct stat& status) {
  const auto qualifies = [&] {
    return (status.st_mode & S_IFMT) == type && (status.st_mode & rights) == rights;
  };
  // The first look keeps a device from being opened, and the second sees the file that is read.
  if (::stat(path.c_str(), &status) == 0) {
    if (!qualifies()) {
      return Fd{};
    }
    Fd file{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    if (file && ::fstat(file.get(), &status) == 0) {
      return qualifies() ? std::move(file) : Fd{};
    }
  }
  if (means_absent(errno)) {
    return Fd{};
  }
  return storage::path_failure("read", path);
}

}  // namespace

Result<std::optional<PublicFile>> read_public_file(const std::filesystem::path& path) {
  struct stat status {};
  HUTCH_LET(file, open_public(path, S_IFREG, S_IROTH, status));
  if (!file) {
    return std::nullopt;
  }
  std::string text(static_cast<std::size_t>(status.st_size), '\0');
  for (std::size_t done = 0; done < text.size();) {
    const auto size =
        retry_interrupted([&] { return ::read(file.get(), &text[done], text.size() - done); });
    if (size < 0) {
      return storage::path_failure("read", path);
    }
    if (size == 0) {
      text.resize(done);
    }
    done += static_cast<std::size_t>(size);
  }
  return PublicFile{.text = std::move(text), .executable = (status.st_mode & S_IXOTH) != 0};
}

Result<std::optional<std::vector<std::filesystem::directory_entry>>> list_public_directory(
    const std::filesystem::path& path) {
  struct stat status {};
  HUTCH_LET(directory, open_public(path, S_IFDIR, S_IROTH | S_IXOTH, status));
  if (!directory) {
    return std::nullopt;
  }
  std::vector<std::filesystem::directory_entry> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator next{path, error}; !error && next != end(next);
       next.increment(error)) {
    entries.push_back(*next);
  }
  if (error && !means_absent(error.value())) {
    errno = error.value();
    return storage::path_failure("list", path);
  }
  return entries;
}

}  // namespace hutch::local
