#pragma once

#include <mutex>
#include <string_view>

#include <hutch/messages/error.hpp>
#include <hutch/platform/posix/fd.hpp>

namespace hutch::guest {

/// The guest's executable file.
std::string_view program_bytes();

/// A memory file with these bytes, which nobody can change.
Result<Fd> sealed_file(const char* name, std::string_view bytes, bool executable);

/// One runtime's copy of the guest, whose pages all its sandboxes share.
class Image {
 public:
  /// Is made on first use, and stays open.
  Result<int> descriptor();

 private:
  std::mutex mutex_;
  Fd file_;
};

}  // namespace hutch::guest
