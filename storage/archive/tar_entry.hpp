#pragma once

#include <sys/types.h>

#include <clocale>
#include <cstddef>
#include <ctime>
#include <string>

#include <hutch/storage/entry_content.hpp>

namespace hutch::storage {

/// The longest path in an archive.
inline constexpr std::size_t max_archive_path_bytes = std::size_t{64} << 10;

/// The header of one member of a tar archive.
struct TarEntry {
  std::string path{};
  /// The type and the permissions.
  mode_t mode = 0;
  dev_t device = 0;
  off_t size = 0;
  timespec modified{};
  std::string symlink_target{};
  /// The earlier member that this one is another name for.
  std::string hard_link_target{};
  Attributes attributes{};
  Owner owner{};
};

/// Puts this thread in the C locale while it lives. In any other, libarchive converts and
/// normalizes file names, which to Linux are plain bytes.
class RawNames {
 public:
  RawNames() : previous_(::uselocale(c_locale())) {}
  RawNames(const RawNames&) = delete;
  RawNames& operator=(const RawNames&) = delete;
  ~RawNames() { ::uselocale(previous_); }

 private:
  static locale_t c_locale() {
    static auto* const locale = ::newlocale(LC_ALL_MASK, "C", nullptr);
    return locale;
  }

  locale_t previous_;
};

}  // namespace hutch::storage
