#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <hutch/messages/error.hpp>

namespace hutch::storage {

/// What a sandbox's checkpoints were when it was last taken over. Its former owner may have
/// written more since, and this tells them apart without comparing two machines' clocks.
struct TakeoverNote {
  /// The epoch that the takeover began, or zero if there has been none.
  std::uint64_t epoch = 0;
  /// The folders of the checkpoints of earlier epochs that count.
  std::vector<std::string> folders{};
};

/// The latest note in the folder of a sandbox's checkpoints.
Result<TakeoverNote> read_takeover_note(const std::filesystem::path& group);

/// Adds a note, durably, and removes the earlier ones.
Result<void> write_takeover_note(const std::filesystem::path& group, const TakeoverNote& note);

/// Removes the notes of the epochs before `epoch`.
void remove_takeover_notes(const std::filesystem::path& group, std::uint64_t epoch = UINT64_MAX);

}  // namespace hutch::storage
