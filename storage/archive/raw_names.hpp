#pragma once

#include <clocale>

namespace hutch::storage {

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
