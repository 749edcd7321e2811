#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/entry_content.hpp>

namespace hutch::storage {
namespace {

bool is_kept(std::string_view attribute) {
  // These two would have an overlay look for an entry's content under another path.
  return attribute.starts_with("user.") && attribute != "user.overlay.redirect" &&
         attribute != "user.overlay.metacopy";
}

}  // namespace

bool is_opaque(const std::filesystem::path& directory) {
  char mark = 0;
  return ::getxattr(directory.c_str(), opaque_attribute, &mark, 1) == 1 && mark == 'y';
}

Result<Extent> next_extent(const TreeEntry& file, off_t offset) {
  const off_t size = file.status.st_size;
  if (offset >= size || file.status.st_blocks * S_BLKSIZE >= size) {
    return Extent{.begin = std::min(offset, size), .end = size};
  }
  const off_t begin = ::lseek(file.fd, offset, SEEK_DATA);
  const off_t end = begin < 0 ? begin : ::lseek(file.fd, begin, SEEK_HOLE);
  if (end < 0 && errno != ENXIO) {
    return entry_failure("read", file);
  }
  if (end <= begin) {
    return Extent{.begin = size, .end = size};
  }
  return Extent{.begin = std::min(begin, size), .end = std::min(end, size)};
}

Result<void> read_extent(const TreeEntry& file, Extent extent,
                         const std::function<Result<void>(std::string_view)>& receive) {
  std::array<char, 65536> buffer;
  for (off_t offset = extent.begin; offset < extent.end;) {
    const auto wanted = std::min(static_cast<std::size_t>(extent.end - offset), buffer.size());
    const ssize_t size =
        retry_interrupted([&] { return ::pread(file.fd, buffer.data(), wanted, offset); });
    if (size <= 0) {
      errno = size == 0 ? ENODATA : errno;
      return entry_failure("read", file);
    }
    HUTCH_TRY(receive({buffer.data(), static_cast<std::size_t>(size)}));
    offset += size;
  }
  return {};
}

Result<std::string> read_link(const TreeEntry& link) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlinkat(link.parent, link.name, target.data(), target.size());
  if (size < 0) {
    return entry_failure("read", link);
  }
  return std::string(target.data(), static_cast<std::size_t>(size));
}

namespace {

Result<Attributes> stored_attributes(const TreeEntry& entry) {
  Attributes attributes;
  const ssize_t needed = ::flistxattr(entry.fd, nullptr, 0);
  if (needed == 0 || (needed < 0 && errno == ENOTSUP)) {
    return attributes;
  }
  std::string names(static_cast<std::size_t>(std::max<ssize_t>(needed, 1)), '\0');
  const ssize_t size = ::flistxattr(entry.fd, names.data(), names.size());
  if (size < 0) {
    return entry_failure("read the attributes of", entry);
  }
  std::array<char, XATTR_SIZE_MAX> value;
  for (const char* next = names.data(); next < names.data() + size;) {
    const std::string name = next;
    next += name.size() + 1;
    if (!is_kept(name)) {
      continue;
    }
    const ssize_t length = ::fgetxattr(entry.fd, name.c_str(), value.data(), value.size());
    if (length >= 0) {
      attributes.emplace_back(name, std::string(value.data(), static_cast<std::size_t>(length)));
    } else if (errno != ENODATA) {
      return entry_failure("read the attributes of", entry);
    }
  }
  return attributes;
}

}  // namespace

Result<Attributes> read_attributes(const TreeEntry& entry) {
  HUTCH_LET(attributes, stored_attributes(entry));
  if (entry.adjust_attributes) {
    entry.adjust_attributes(attributes);
  }
  std::sort(attributes.begin(), attributes.end());
  return attributes;
}

bool write_attribute(int fd, const std::string& name, std::string_view value) {
  if (!is_kept(name) || ::fsetxattr(fd, name.c_str(), value.data(), value.size(), 0) == 0) {
    return true;
  }
  return errno == ENOTSUP && name != opaque_attribute;
}

bool apply(const Finish& finish, int fd) {
  const std::array times{finish.accessed, finish.modified};
  // The owner comes first, because changing it clears the setuid and setgid bits.
  return (!finish.owner || ::fchown(fd, finish.owner->user, finish.owner->group) == 0) &&
         ::fchmod(fd, finish.mode & ALLPERMS) == 0 && ::futimens(fd, times.data()) == 0;
}

bool apply(const Finish& finish, int parent, const char* name) {
  const std::array times{finish.accessed, finish.modified};
  constexpr int flags = AT_SYMLINK_NOFOLLOW;
  const auto& owner = finish.owner;
  return (!owner || ::fchownat(parent, name, owner->user, owner->group, flags) == 0) &&
         (S_ISLNK(finish.mode) || ::fchmodat(parent, name, finish.mode & ACCESSPERMS, 0) == 0) &&
         ::utimensat(parent, name, times.data(), flags) == 0;
}

}  // namespace hutch::storage
