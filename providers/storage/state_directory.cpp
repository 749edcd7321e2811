#include <system_error>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/providers/storage/state_directory.hpp>

namespace hutch {

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Result<std::unique_ptr<StateDirectory>> StateDirectory::open(const std::filesystem::path& path) {
  if (!path.empty()) {
    return unsupported("durable state");
  }
  const auto temporary = std::filesystem::temp_directory_path() / ("hutch-" + make_uid());
  std::error_code error;
  if (!std::filesystem::create_directory(temporary, error)) {
    return system_failure(error.value(), "Cannot make a temporary state directory");
  }
  return std::make_unique<StateDirectory>(temporary, false);
}

StateDirectory::StateDirectory(std::filesystem::path path, bool durable)
    : path_(std::move(path)), durable_(durable), identity_(make_uid()) {}

StateDirectory::~StateDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Result<std::shared_ptr<ScratchDirectory>> StateDirectory::scratch() {
  const auto directory = path_ / "scratch" / make_uid();
  std::error_code error;
  if (!std::filesystem::create_directories(directory, error)) {
    return system_failure(error.value(), "Cannot make a scratch directory");
  }
  return std::make_shared<ScratchDirectory>(directory);
}

}  // namespace hutch
