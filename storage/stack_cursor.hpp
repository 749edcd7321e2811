#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/tree_walk.hpp>

namespace hutch::storage {

enum class TreeForm : std::uint8_t {
  /// It was written directly, so a device 0:0 or a `user.overlay.*` attribute means nothing.
  plain,
  overlay,
  /// The writable tree of a sandbox that stands on no checkpoint. Only a template's private layer
  /// in it is in an overlay's form.
  whole,
};

struct StackedTree {
  std::filesystem::path path{};
  TreeForm form = TreeForm::overlay;
};

/// Lowest first.
using Stack = std::vector<StackedTree>;

/// A place in a stack of hostile trees, as an overlay would show them, at any depth. Use it within
/// `as_every_owner`. What vanishes meanwhile is taken for missing.
class StackCursor {
 public:
  /// The topmost entry of a name, which may be a whiteout.
  struct Found {
    std::size_t layer = 0;
    int parent = -1;
    EntryStatus status{};
  };

  /// `stack` must outlive it.
  explicit StackCursor(const Stack& stack) : stack_(stack), cursors_(stack.size()) {}
  StackCursor(const StackCursor&) = delete;
  StackCursor& operator=(const StackCursor&) = delete;
  ~StackCursor();

  /// Comes first. A tree that is missing, or is no directory, counts as empty.
  Result<void> enter_root();

  Result<void> descend(const std::string& name);
  Result<void> ascend();

  /// The names that the trees from `lowest` up have here, in order. Whiteouts are among them.
  Result<std::vector<std::string>> names(std::size_t lowest = 0) const;

  Result<std::optional<Found>> find(const std::string& name) const;

  /// The trees that add to this directory, top first.
  std::vector<std::size_t> layers() const;

  /// This directory in the topmost of them, open for reading.
  std::optional<Found> top() const;

  /// Whether this directory itself hides those of the same path beneath the stack.
  bool is_opaque() const { return levels_.back().opaque; }

  /// Whether it, or one that it lies in, does.
  bool is_sealed() const { return levels_.back().sealed; }

  /// Whether it is a template's private layer, or lies in one.
  bool in_private_layer() const { return levels_.back().in_private_layer; }

  /// Whether this directory, in one of the trees, was written directly.
  bool is_plain(std::size_t layer) const;

 private:
  struct Part {
    std::size_t layer = 0;
    EntryStatus status{};
    bool widened = false;
  };

  struct Level {
    std::vector<Part> parts{};
    bool opaque = false;
    bool sealed = false;
    bool in_private_layer = false;
  };

  /// Adds a tree's directory to the innermost level, unless it has vanished.
  Result<bool> open_part(std::size_t layer, const char* name, const EntryStatus& status);

  const Stack& stack_;
  std::vector<DirectoryCursor> cursors_;
  std::vector<Level> levels_;
};

}  // namespace hutch::storage
