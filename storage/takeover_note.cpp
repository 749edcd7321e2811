#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/record.hpp>
#include <hutch/storage/takeover_note.hpp>

// Each epoch's note is a file of its own, so that a writer who is late replaces no later one.

namespace hutch::storage {
namespace {

constexpr RecordFormat note_format{.kind = "takeover", .version = 1};
constexpr std::string_view takeover_prefix = "takeover-";

std::string name_of(std::uint64_t epoch) {
  return fmt::format("{}{:020}", takeover_prefix, epoch);
}

}  // namespace

Result<TakeoverNote> read_takeover_note(const std::filesystem::path& group) {
  HUTCH_LET(names, list_directory(group, takeover_prefix));
  if (names.empty()) {
    return TakeoverNote{};
  }
  const auto file = group / *std::max_element(names.begin(), names.end());
  HUTCH_LET(bytes, read_small_file(file));
  HUTCH_LET(record, Record::decode(bytes, note_format, file.native()));
  return TakeoverNote{.epoch = static_cast<std::uint64_t>(record.number("epoch").value_or(0)),
                      .folders = record.list("folder")};
}

Result<void> write_takeover_note(const std::filesystem::path& group, const TakeoverNote& note) {
  Record record;
  record.add_number("epoch", static_cast<std::int64_t>(note.epoch));
  for (const std::string& folder : note.folders) {
    record.add("folder", folder);
  }
  HUTCH_TRY(make_directory(group));
  HUTCH_TRY(replace_small_file(group / name_of(note.epoch), record.encode(note_format)));
  remove_takeover_notes(group, note.epoch);
  return {};
}

void remove_takeover_notes(const std::filesystem::path& group, std::uint64_t epoch) {
  const auto names = list_directory(group, takeover_prefix);
  for (const std::string& name : names.value_or(std::vector<std::string>{})) {
    if (name < name_of(epoch)) {
      ::unlink((group / name).c_str());
    }
  }
}

}  // namespace hutch::storage
