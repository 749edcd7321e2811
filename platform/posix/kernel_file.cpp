#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch {

Result<std::string> read_kernel_file(const std::filesystem::path& path) {
  const Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (auto text = file ? reread_kernel_file(file) : std::nullopt) {
    return std::move(*text);
  }
  const int error = errno;
  return system_failure(error, "Cannot read " + path.string());
}

std::optional<std::string> reread_kernel_file(const Fd& file) {
  std::string text;
  std::array<char, 4096> buffer;
  while (true) {
    const auto count = retry_interrupted([&] {
      return ::pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(text.size()));
    });
    if (count <= 0) {
      return count == 0 ? std::optional{std::move(text)} : std::nullopt;
    }
    text.append(buffer.data(), static_cast<std::size_t>(count));
  }
}

int write_kernel_file(const std::filesystem::path& path, std::string_view text) {
  const Fd file{::open(path.c_str(), O_WRONLY | O_CLOEXEC)};
  const auto write = [&] { return ::write(file.get(), text.data(), text.size()); };
  return file && retry_interrupted(write) >= 0 ? 0 : errno;
}

std::optional<std::uint64_t> leading_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ec == std::errc{} ? std::optional{number} : std::nullopt;
}

std::optional<std::uint64_t> keyed_number(std::string_view text, std::string_view key) {
  const auto fields = split_fields(text);
  const auto found = std::find(fields.begin(), fields.end(), key);
  return fields.end() - found >= 2 ? leading_number(found[1]) : std::nullopt;
}

}  // namespace hutch
