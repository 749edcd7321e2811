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

/// The guest's program as a file to execute: the installed one if it is root's and this very build,
/// and otherwise a copy in memory.
class Image {
 public:
  /// Is made on first use, and stays open.
  Result<int> descriptor();

 private:
  std::mutex mutex_;
  Fd file_;
};

}  // namespace hutch::guest
