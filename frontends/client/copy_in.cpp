#include <vector>

#include <nlohmann/json.hpp>

#include <hutch/frontends/client/copy.hpp>
#include <hutch/frontends/client/remote_process.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::client {
namespace {

namespace fs = std::filesystem;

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
            command_body({.argv = {"ln", "-sfn", "--", fs::read_symlink(entry.from), entry.to}}));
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

}  // namespace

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

}  // namespace hutch::client
