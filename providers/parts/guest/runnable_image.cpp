#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/own_programs.hpp>
#include <hutch/providers/parts/guest/image.hpp>

namespace hutch::guest {
namespace {

bool holds_the_program(const Fd& file) {
  const auto bytes = program_bytes();
  struct stat status {};
  // A command can reach this file through /proc/self/exe, so it must not be that command's own.
  if (::fstat(file.get(), &status) != 0 || status.st_uid != 0 ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 || status.st_size != std::ssize(bytes)) {
    return false;
  }
  void* memory =
      ::mmap(nullptr, bytes.size(), PROT_READ, MAP_PRIVATE | MAP_POPULATE, file.get(), 0);
  if (memory == MAP_FAILED) {
    return false;
  }
  const bool same = std::string_view{static_cast<const char*>(memory), bytes.size()} == bytes;
  ::munmap(memory, bytes.size());
  return same;
}

/// AppArmor grants user namespaces by a program's path, which a memory file lacks.
Fd open_installed_copy() {
  for (const auto& folder :
       {own_programs_directory(), std::filesystem::path{"/usr/libexec/hutch"}}) {
    const auto path = folder / "hutch-guest";
    if (Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
        file && ::access(path.c_str(), X_OK) == 0 && holds_the_program(file)) {
      return file;
    }
  }
  return {};
}

}  // namespace

Result<int> Image::descriptor() {
  const std::scoped_lock lock{mutex_};
  if (!file_) {
    file_ = open_installed_copy();
  }
  if (!file_) {
    HUTCH_LET(file, sealed_file("hutch-guest", program_bytes(), true));
    file_ = std::move(file);
  }
  return file_.get();
}

}  // namespace hutch::guest
