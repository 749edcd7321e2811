#include <hutch/platform/posix/own_programs.hpp>

namespace hutch {

std::filesystem::path own_programs_directory() {
  std::error_code unknown;
  auto folder = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  if (unknown || folder.native().ends_with("/" HUTCH_LIBEXEC)) {
    return folder;
  }
  return (folder / HUTCH_LIBEXEC_FROM_BIN).lexically_normal();
}

}  // namespace hutch
