#include <fcntl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include <hutch/frontends/client/copy.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::client {
namespace {

constexpr std::size_t piece_bytes = std::size_t{512} << 10;

/// Reads until `piece` is full or the file ends, and returns how much came.
Result<std::size_t> fill(int fd, std::string& piece, const std::filesystem::path& file) {
  std::size_t filled = 0;
  while (filled < piece.size()) {
    const auto count =
        retry_interrupted([&] { return ::read(fd, &piece[filled], piece.size() - filled); });
    if (count < 0) {
      return system_failure(errno, "Cannot read " + file.string());
    }
    if (count == 0) {
      break;
    }
    filled += static_cast<std::size_t>(count);
  }
  return filled;
}

Result<void> save(Copy& copy, Transfer& transfer, int fd, const std::filesystem::path& file) {
  while (true) {
    HUTCH_LET(bytes, transfer.read());
    if (bytes.empty()) {
      return {};
    }
    for (auto rest = bytes.view(); !rest.empty();) {
      const auto count = retry_interrupted([&] { return ::write(fd, rest.data(), rest.size()); });
      if (count < 0) {
        return system_failure(errno, "Cannot write " + file.string());
      }
      rest.remove_prefix(static_cast<std::size_t>(count));
    }
    copy.advance(bytes.size());
  }
}

}  // namespace

void Copy::advance(std::uint64_t bytes) {
  done.bytes += bytes;
  if (on_progress) {
    on_progress({.activity = "Copying", .bytes_done = done.bytes, .bytes_total = bytes_expected});
  }
}

std::string Copy::route(std::string_view route, std::string_view file) const {
  return sandbox_path(name, fmt::format("{}?path={}", route, percent_encode(file)));
}

Result<Json> put_file(Copy& copy, const std::filesystem::path& file, std::string route) {
  // Stdin cannot be opened again if it is a socket, or a pipe that another user made.
  const Fd fd{file == "/dev/stdin" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                   : ::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd) {
    return system_failure(errno, "Cannot read " + file.string());
  }
  std::optional<Transfer> transfer;
  while (!copy.stop.stop_requested()) {
    std::string piece(transfer ? piece_bytes : piece_bytes / 8, '\0');
    HUTCH_LET(count, fill(fd.get(), piece, file));
    const bool last = count < piece.size();
    piece.resize(count);
    copy.advance(count);
    // A small file goes as one request, which can use a kept connection.
    if (!transfer && last) {
      ++copy.done.files;
      return copy.client.call({"PUT", std::move(route), std::move(piece)}, copy.stop);
    }
    if (!transfer) {
      transfer = copy.client.begin({.method = "PUT", .path = route, .streams_body = true});
    }
    const std::stop_callback on_stop{copy.stop, [&] { transfer->close(); }};
    HUTCH_TRY(transfer->write(std::move(piece)));
    if (last) {
      ++copy.done.files;
      return transfer->read_json();
    }
  }
  return fail(Errc::cancelled, "The copy was cancelled");
}

Result<void> get_file(Copy& copy, std::string route, const std::filesystem::path& file,
                      std::uint32_t mode) {
  auto transfer = copy.client.begin({.path = std::move(route)});
  const std::stop_callback on_stop{copy.stop, [&] { transfer.close(); }};
  HUTCH_TRY(transfer.await_reply());
  // Renaming over a device or a FIFO, such as /dev/null, would replace it. Only the system's own
  // symlinks, such as /dev/stdout, are followed: any other may have come from a sandbox.
  std::error_code ignored;
  const auto status = std::filesystem::symlink_status(file, ignored);
  const bool system_link =
      is_symlink(status) && (file.parent_path() == "/dev" || file.parent_path() == "/dev/fd");
  const bool in_place = system_link || is_other(status);
  const auto draft = in_place ? file : file.parent_path() / (".hutch-" + make_uid());
  const int how = system_link ? O_APPEND : in_place ? O_NOFOLLOW : O_CREAT | O_EXCL;
  const Fd fd{::open(draft.c_str(), O_WRONLY | O_CLOEXEC | how, mode & 0777)};
  if (!fd) {
    return system_failure(errno, "Cannot write " + file.string());
  }
  auto saved = save(copy, transfer, fd.get(), file);
  if (saved && !in_place && ::rename(draft.c_str(), file.c_str()) != 0) {
    saved = system_failure(errno, "Cannot write " + file.string());
  }
  if (!saved && !in_place) {
    ::unlink(draft.c_str());
  }
  copy.done.files += saved ? 1 : 0;
  return saved;
}

}  // namespace hutch::client
