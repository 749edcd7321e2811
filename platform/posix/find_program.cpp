#include <unistd.h>

#include <hutch/platform/posix/find_program.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch {

std::optional<std::filesystem::path> find_program(std::string_view name) {
  std::string directories = environment_variable("PATH");
  if (directories.empty()) {
    directories = "/usr/local/bin:/usr/bin:/bin";
  }
  for (const std::string_view directory : split_fields(directories, ":")) {
    auto path = std::filesystem::path{directory} / name;
    if (std::error_code ignored; path.is_absolute() &&
                                 std::filesystem::is_regular_file(path, ignored) &&
                                 ::access(path.c_str(), X_OK) == 0) {
      return path;
    }
  }
  return std::nullopt;
}

}  // namespace hutch
