#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include <nlohmann/json.hpp>

#include <hutch/frontends/client/copy.hpp>
#include <hutch/frontends/client/remote_process.hpp>
#include <hutch/frontends/json/read.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::client {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t piece_bytes = std::size_t{512} << 10;

/// Reads until `piece` is full or the file ends, and returns how much came.
Result<std::size_t> fill(int fd, std::string& piece, const fs::path& file) {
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

Result<void> save(Copy& copy, Transfer& transfer, int fd, const fs::path& file) {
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

struct LocalEntry {
  fs::path from{};
  fs::path to{};
  fs::file_status status{};
};

Result<fs::path> destination(const Copy& copy, const fs::path& from, const std::string& to) {
  const auto name = from.has_filename() ? from.filename() : from.parent_path().filename();
  // The dot makes a symlink to a directory count as one.
  const auto found = copy.client.call({.path = copy.route("/files/info", to + "/.")}, copy.stop);
  // The loss is reported only once, so the copy must not go on as if nothing had happened.
  if (!found && found.error().code == Errc::files_lost) {
    return Failure{found.error()};
  }
  const bool into = to.ends_with('/') || (found && found->at("type") == "directory");
  return into && name != "." && name != ".." ? fs::path{to} / name : fs::path{to};
}

/// Throws `fs::filesystem_error`.
std::vector<LocalEntry> survey(Copy& copy, const fs::path& from, const fs::path& to) {
  std::vector<LocalEntry> entries{{from, to, fs::status(from)}};
  if (is_directory(entries.front().status)) {
    for (const auto& found : fs::recursive_directory_iterator{from}) {
      entries.push_back(
          {found, to / found.path().lexically_relative(from), found.symlink_status()});
    }
  }
  for (const auto& entry : entries) {
    copy.bytes_expected += is_regular_file(entry.status) ? fs::file_size(entry.from) : 0;
  }
  return entries;
}

/// The file routes make no symlinks, so a command does.
Result<void> send_symlink(const Copy& copy, const LocalEntry& entry) {
  HUTCH_LET(body,
            command_body({.argv = {"ln", "-sfn", "--", fs::read_symlink(entry.from), entry.to},
                          .user = copy.user}));
  HUTCH_LET(result, copy.client.call({"POST", sandbox_path(copy.name, "/exec"), body}, copy.stop));
  if (result.at("exit_code") != 0) {
    const auto complaint = result.at("stderr").get<std::string>();
    return fail(tells_of_full_disk(complaint) ? Errc::resource_exhausted : Errc::internal,
                "Cannot make the symlink {}: {}", entry.to.string(), complaint);
  }
  return {};
}

Result<void> send(Copy& copy, const LocalEntry& entry, bool named) {
  if (is_directory(entry.status)) {
    const auto route = copy.route("/files/directory", entry.to.string());
    HUTCH_TRY(copy.client.call({"PUT", route}, copy.stop));
  } else if (is_symlink(entry.status)) {
    HUTCH_TRY(send_symlink(copy, entry));
    ++copy.done.files;
  } else if (is_regular_file(entry.status) || named) {
    const auto mode = static_cast<unsigned>(entry.status.permissions() & fs::perms::all);
    const auto route = copy.route("/files", entry.to.string());
    HUTCH_TRY(put_file(copy, entry.from, fmt::format("{}&mode={:o}", route, mode)));
  } else if (copy.on_skipped) {
    copy.on_skipped(entry.from.string());
  }
  return {};
}

/// How many symlinks are followed from the path that was asked for.
constexpr int max_symlinks = 40;

struct RemoteEntry {
  FileInfo from{};
  fs::path to{};
};

FileInfo file_in(const Json& json) {
  return read_fields(json, FileInfo{.type = FileType::other});
}

Result<FileInfo> resolve(const Copy& copy, fs::path path) {
  for (int followed = 0; followed < max_symlinks; ++followed) {
    HUTCH_LET(json,
              copy.client.call({.path = copy.route("/files/info", path.string())}, copy.stop));
    auto file = file_in(json);
    if (file.type != FileType::symlink) {
      return file;
    }
    path = fs::path{file.path}.parent_path() / file.symlink_target;
  }
  return system_failure(ELOOP, "Cannot read " + path.string());
}

bool is_plain_name(const fs::path& name) {
  return !name.empty() && name != "." && name != ".." &&
         name.native().find('\0') == std::string::npos;
}

/// Lists all that is to be copied. Each directory comes before what is in it.
Result<std::vector<RemoteEntry>> survey(Copy& copy, RemoteEntry top) {
  std::vector<RemoteEntry> entries{std::move(top)};
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const auto [from, to] = RemoteEntry{entries[index]};
    copy.bytes_expected += from.type == FileType::file ? from.size : 0;
    if (from.type != FileType::directory) {
      continue;
    }
    HUTCH_LET(listing,
              copy.client.call({.path = copy.route("/files/directory", from.path)}, copy.stop));
    for (const auto& json : listing.at("files")) {
      auto file = file_in(json);
      const auto name = fs::path{file.path}.filename();
      if (!is_plain_name(name)) {
        return fail(Errc::permission_denied, "The sandbox lists a malformed name in {}", from.path);
      }
      entries.push_back({std::move(file), to / name});
    }
  }
  return entries;
}

/// A symlink here may have come from the sandbox, in this copy or an earlier one, and lead
/// anywhere.
Result<void> make_directory(const fs::path& path) {
  if (is_symlink(fs::symlink_status(path))) {
    return fail(Errc::already_exists, "Cannot copy a directory over the symlink {}", path.string());
  }
  fs::create_directory(path);
  return {};
}

Result<void> make_symlink(const fs::path& path, const std::string& target) {
  if (is_directory(fs::symlink_status(path))) {
    return fail(Errc::already_exists, "Cannot copy a symlink over the directory {}", path.string());
  }
  fs::remove(path);
  fs::create_symlink(target, path);
  return {};
}

Result<void> fetch(Copy& copy, const RemoteEntry& entry) {
  switch (entry.from.type) {
    case FileType::file:
      return get_file(copy, copy.route("/files", entry.from.path), entry.to, entry.from.mode);
    case FileType::directory:
      return make_directory(entry.to);
    case FileType::symlink:
      ++copy.done.files;
      return make_symlink(entry.to, entry.from.symlink_target);
    case FileType::other:
      break;
  }
  if (copy.on_skipped) {
    copy.on_skipped(entry.from.path);
  }
  return {};
}

}  // namespace

void Copy::advance(std::uint64_t bytes) {
  done.bytes += bytes;
  if (on_progress) {
    on_progress({.activity = "Copying", .bytes_done = done.bytes, .bytes_total = bytes_expected});
  }
}

std::string Copy::route(std::string_view route, std::string_view file) const {
  const auto as_user = user.empty() ? "" : "&user=" + percent_encode(user);
  return sandbox_path(name, fmt::format("{}?path={}{}", route, percent_encode(file), as_user));
}

Result<Json> put_file(Copy& copy, const fs::path& file, std::string route) {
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

Result<void> get_file(Copy& copy, std::string route, const fs::path& file, std::uint32_t mode) {
  auto transfer = copy.client.begin({.path = std::move(route)});
  const std::stop_callback on_stop{copy.stop, [&] { transfer.close(); }};
  HUTCH_TRY(transfer.await_reply());
  // Renaming over a device or a FIFO, such as /dev/null, would replace it. Only the system's own
  // symlinks, such as /dev/stdout, are followed: any other may have come from a sandbox.
  std::error_code ignored;
  const auto status = fs::symlink_status(file, ignored);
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

Result<void> copy_in(Copy& copy, const fs::path& from, const std::string& to) try {
  if (!fs::exists(from)) {
    return system_failure(ENOENT, "Cannot read " + from.string());
  }
  HUTCH_TRY(copy.client.call({"PUT", sandbox_path(copy.name)}, copy.stop));
  HUTCH_LET(target, destination(copy, from, to));
  for (const auto& entry : survey(copy, from, target)) {
    HUTCH_TRY(send(copy, entry, entry.from == from));
  }
  return {};
} catch (const fs::filesystem_error& error) {
  const auto& path = error.path1().empty() ? from : error.path1();
  return system_failure(error.code().value(), "Cannot read " + path.string());
}

Result<void> copy_out(Copy& copy, const std::string& from, const fs::path& to) try {
  HUTCH_LET(source, resolve(copy, from));
  if (source.type == FileType::other) {
    return fail(Errc::invalid_argument, "{} is neither a file nor a directory", from);
  }
  const auto name = fs::path{from.substr(0, from.find_last_not_of('/') + 1)}.filename();
  auto target = to;
  if (fs::is_directory(to)) {
    target /= is_plain_name(name) ? name : ".";
  }
  HUTCH_LET(entries, survey(copy, {source, target}));
  for (const auto& entry : entries) {
    HUTCH_TRY(fetch(copy, entry));
  }
  return {};
} catch (const fs::filesystem_error& error) {
  return system_failure(error.code().value(), "Cannot write " + error.path1().string());
}

}  // namespace hutch::client
