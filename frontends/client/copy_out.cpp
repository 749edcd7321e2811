#include <vector>

#include <nlohmann/json.hpp>

#include <hutch/frontends/client/copy.hpp>
#include <hutch/frontends/json/read.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::client {
namespace {

namespace fs = std::filesystem;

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
