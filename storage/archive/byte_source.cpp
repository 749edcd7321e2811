#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <memory>
#include <vector>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/storage/archive/byte_source.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/every_owner.hpp>

namespace hutch::storage {
namespace {

class FileSource {
 public:
  FileSource(Fd file, std::filesystem::path path, std::uint64_t size, Watch watch)
      : file_(std::move(file)), path_(std::move(path)), size_(size), watch_(std::move(watch)) {}

  Result<std::string_view> next() {
    // A pipe is waited for in slices, so that a silent writer cannot hold up a cancellation.
    constexpr int slice_ms = 100;
    pollfd readable{.fd = file_.get(), .events = POLLIN, .revents = 0};
    while (true) {
      const bool ready = ::poll(&readable, 1, slice_ms) > 0;
      const ssize_t size = ready ? ::read(file_.get(), buffer_.data(), buffer_.size()) : -1;
      if (ready && size < 0 && errno != EAGAIN && errno != EINTR) {
        return path_failure("read", path_);
      }
      done_ += size > 0 ? static_cast<std::uint64_t>(size) : 0;
      HUTCH_TRY(watch_.report(done_, size_));
      if (size >= 0) {
        return std::string_view{buffer_.data(), static_cast<std::size_t>(size)};
      }
    }
  }

 private:
  Fd file_;
  std::filesystem::path path_;
  std::uint64_t size_;
  Watch watch_;
  std::uint64_t done_ = 0;
  std::vector<char> buffer_ = std::vector<char>(std::size_t{256} << 10);
};

}  // namespace

Result<void> Watch::report(std::uint64_t done, std::uint64_t total) const {
  const auto tell = [&]() -> Result<void> {
    on_progress({.activity = activity, .bytes_done = done, .bytes_total = total});
    return {};
  };
  if (on_progress) {
    HUTCH_TRY(as_caller([&] { return guarded("The progress callback", tell); }));
  }
  if (stop.stop_requested()) {
    return fail(Errc::cancelled, "{} was cancelled", activity);
  }
  return {};
}

Result<ByteSource> open_source(const std::filesystem::path& file, Watch watch) {
  // Stdin cannot be opened again if it is a socket, or a pipe that another user made.
  Fd opened{file == "/dev/stdin"
                ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                : ::open(file.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
  struct stat status {};
  if (!opened || ::fstat(opened.get(), &status) != 0) {
    return path_failure("read", file);
  }
  const auto size = static_cast<std::uint64_t>(S_ISREG(status.st_mode) ? status.st_size : 0);
  auto source = std::make_shared<FileSource>(std::move(opened), file, size, std::move(watch));
  return ByteSource{[source] { return source->next(); }};
}

ByteSource observed(ByteSource source, std::function<Result<void>(std::string_view)> observer) {
  return
      [source = std::move(source), observer = std::move(observer)]() -> Result<std::string_view> {
        HUTCH_LET(bytes, source());
        HUTCH_TRY(observer(bytes));
        return bytes;
      };
}

Result<void> drain(const ByteSource& source) {
  while (true) {
    HUTCH_LET(bytes, source());
    if (bytes.empty()) {
      return {};
    }
  }
}

Result<void> SizeLimit::count(std::uint64_t& total, std::uint64_t bytes) const {
  if (bytes > limit_ - total) {
    return fail(Errc::resource_exhausted,
                "It expands past the limit of {}; raise the limit if you trust it",
                format_size(limit_));
  }
  total += bytes;
  return {};
}

}  // namespace hutch::storage
