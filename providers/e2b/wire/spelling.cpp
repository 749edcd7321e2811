#include <array>
#include <cctype>
#include <cstring>

#include <fmt/core.h>

#include <hutch/messages/names.hpp>
#include <hutch/providers/e2b/wire/spelling.hpp>

namespace hutch::e2b {
namespace {

constexpr auto entry_types = enum_names<FileType::file>(
    "FILE_TYPE_FILE", "FILE_TYPE_DIRECTORY", "FILE_TYPE_SYMLINK", "FILE_TYPE_UNSPECIFIED");

constexpr auto event_types =
    enum_names<FileChange::created>("EVENT_TYPE_CREATE", "EVENT_TYPE_WRITE", "EVENT_TYPE_REMOVE",
                                    "EVENT_TYPE_RENAME", "EVENT_TYPE_CHMOD");

constexpr std::array<std::pair<Errc, std::string_view>, 12> connect_codes{{
    {Errc::invalid_argument, "invalid_argument"},
    {Errc::not_found, "not_found"},
    {Errc::already_exists, "already_exists"},
    {Errc::permission_denied, "permission_denied"},
    {Errc::permission_denied, "unauthenticated"},
    {Errc::resource_exhausted, "resource_exhausted"},
    {Errc::feature_not_supported, "unimplemented"},
    {Errc::timeout, "deadline_exceeded"},
    {Errc::cancelled, "canceled"},
    {Errc::sandbox_lost, "unavailable"},
    {Errc::node_unavailable, "unavailable"},
    {Errc::files_lost, "data_loss"},
}};

constexpr int last_signal = 64;

}  // namespace

std::string to_signal_status(int number) {
  // envd is written in Go, whose names are the C library's with a small first letter.
  const char* description = sigdescr_np(number);
  std::string name = description != nullptr ? description : fmt::format("signal {}", number);
  if (std::islower(static_cast<unsigned char>(name[1])) != 0) {
    name[0] = static_cast<char>(std::tolower(static_cast<unsigned char>(name[0])));
  }
  return "signal: " + name;
}

std::optional<int> from_signal_status(std::string_view status) {
  status = status.substr(0, status.find(" (core dumped)"));
  for (int number = 1; number <= last_signal; ++number) {
    if (status == to_signal_status(number)) {
      return number;
    }
  }
  return std::nullopt;
}

std::string_view to_connect_code(Errc code) {
  for (const auto& [errc, name] : connect_codes) {
    if (errc == code) {
      return name;
    }
  }
  return "internal";
}

Errc from_connect_code(std::string_view name) {
  for (const auto& [errc, known] : connect_codes) {
    if (known == name) {
      return errc;
    }
  }
  return Errc::internal;
}

std::string_view to_entry_type(FileType type) {
  return entry_types.name(type);
}

FileType from_entry_type(std::string_view name) {
  return entry_types.parse(name).value_or(FileType::other);
}

std::string_view to_event_type(FileChange change) {
  return event_types.name(change);
}

std::optional<FileChange> from_event_type(std::string_view name) {
  return event_types.parse(name);
}

}  // namespace hutch::e2b
