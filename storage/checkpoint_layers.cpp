#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <set>
#include <span>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/checkpoint_folder.hpp>
#include <hutch/storage/checkpoint_layers.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/name_hash.hpp>
#include <hutch/storage/record.hpp>
#include <hutch/storage/stack_walk.hpp>
#include <hutch/storage/state_directory.hpp>

// A layer is the folder `checkpoint-layers/ID`, with its `tree`, its description `info`, and
// `linked`, which says where in the tree there are files with several names. It exists for as long
// as `info` does.

namespace hutch {
namespace {

using namespace storage;
namespace fs = std::filesystem;

constexpr RecordFormat saved_layer_format{.kind = "layer", .version = 1};
constexpr RecordFormat linked_format{.kind = "linked", .version = 1};
constexpr const char* linked_name = "linked";

/// A stack of this many is merged in the background, into at most `merged_depth`.
constexpr std::size_t long_stack = 8;
constexpr std::size_t merged_depth = 4;

constexpr std::size_t max_kept_copies = 4;

bool has_several_names(const TreeEntry& entry) {
  return !S_ISDIR(entry.status.st_mode) && entry.status.st_nlink > 1 && !is_whiteout(entry.status);
}

/// The directories that lead to files with several names. It keeps their paths' hashes, as a path
/// may have any length.
class LinkedDirectories {
 public:
  static Result<LinkedDirectories> read(const fs::path& file) {
    HUTCH_LET(bytes, read_small_file(file));
    HUTCH_LET(record, Record::decode(bytes, linked_format, file.native()));
    const auto hashes = record.list("directory");
    LinkedDirectories found;
    found.hashes_.insert(hashes.begin(), hashes.end());
    found.everywhere_ = record.has("everywhere");
    return found;
  }

  Result<void> write(const fs::path& file) const {
    Record record;
    for (const std::string& hash : hashes_) {
      record.add("directory", hash);
    }
    if (everywhere_) {
      record.add("everywhere", {});
    }
    return write_small_file(file, record.encode(linked_format), false);
  }

  void note(std::string_view file) {
    for (auto end = file.rfind('/'); end != std::string_view::npos && !everywhere_;
         end = file.rfind('/')) {
      file = file.substr(0, end);
      if (!hashes_.insert(name_hash(file)).second) {
        return;
      }
      everywhere_ = hashes_.size() > max_listed;
    }
  }

  bool contains(std::string_view directory) const {
    return everywhere_ || hashes_.contains(name_hash(directory));
  }

 private:
  static constexpr std::size_t max_listed = 50000;

  std::set<std::string> hashes_;
  bool everywhere_ = false;
};

Result<Record> description_of(const SavedLayer& layer) {
  const fs::path file = layer.tree.parent_path() / checkpoint_info_name;
  HUTCH_LET(bytes, read_small_file(file));
  return Record::decode(bytes, saved_layer_format, file.native());
}

std::uint64_t bytes_in(const Record& record, std::string_view key) {
  return static_cast<std::uint64_t>(record.number(key).value_or(0));
}

/// How many folders name the layer. It is negative if there is no such layer, and an error that
/// leaves this unknown counts as a name.
long count_names(const fs::path& folder) {
  struct stat status {};
  if (::lstat((folder / checkpoint_info_name).c_str(), &status) != 0) {
    return errno == ENOENT ? -1 : 1;
  }
  return static_cast<long>(status.st_nlink) - 1;
}

/// Where to begin merging. A layer that is larger than all above it together is left as it is, so
/// that a large base is not copied for the sake of small changes.
Result<std::size_t> first_to_merge(const SavedLayers& layers) {
  std::size_t first = merged_depth - 1;
  std::uint64_t above = 0;
  for (std::size_t index = layers.size(); index-- > 0;) {
    HUTCH_LET(size, CheckpointLayers::size_of(layers[index]));
    first = size <= above ? std::min(first, index) : first;
    above += size;
  }
  return first;
}

}  // namespace

std::shared_ptr<CheckpointLayers> CheckpointLayers::open(StateDirectory& state,
                                                         Background background, Warn warn) {
  auto layers = std::make_shared<CheckpointLayers>(state, std::move(background), std::move(warn));
  if (::access(layers->root_.c_str(), F_OK) == 0) {
    layers->background_([layers] { layers->sweep(); });
  }
  return layers;
}

CheckpointLayers::CheckpointLayers(StateDirectory& state, Background background, Warn warn)
    : state_(state),
      root_(state.path() / "checkpoint-layers"),
      background_(std::move(background)),
      warn_(std::move(warn)) {}

// Names and holds

Result<SavedLayers> CheckpointLayers::named_by(const fs::path& folder) const {
  HUTCH_LET(ids, read_layer_ids(folder));
  SavedLayers layers;
  for (const std::string& id : ids) {
    layers.push_back({.id = id, .tree = root_ / id / checkpoint_tree_name});
  }
  return layers;
}

Result<void> CheckpointLayers::name_in(const fs::path& folder, const SavedLayers& layers) const {
  HUTCH_TRY(make_directory(folder / layer_list_name));
  for (std::size_t index = 0; index < layers.size(); ++index) {
    const fs::path description = root_ / layers[index].id / checkpoint_info_name;
    const fs::path name = layer_entry(folder, index, layers[index].id);
    if (::link(description.c_str(), name.c_str()) == 0) {
      continue;
    }
    if (errno == EMLINK) {
      return fail(Errc::resource_exhausted,
                  "As many checkpoints and sandboxes as the file system allows share these files; "
                  "remove some");
    }
    return path_failure("write", name);
  }
  return {};
}

SavedLayers CheckpointLayers::hold_all(const SavedLayers& layers) {
  SavedLayers all;
  for (const SavedLayer& layer : layers) {
    if (auto held = hold(layer.id)) {
      all.push_back(std::move(*held));
    }
  }
  return all;
}

void CheckpointLayers::release(const fs::path& folder) {
  const SavedLayers held = hold_all(named_by(folder).value_or(SavedLayers{}));
  std::ignore = remove_tree(folder / layer_list_name);
}

SavedLayer CheckpointLayers::count_hold(const std::string& id) {
  ++holds_[id];
  const auto let_go = [store = weak_from_this(), id](const void* /*nothing*/) {
    if (const auto self = store.lock()) {
      self->drop(id);
    }
  };
  return {.id = id,
          .tree = root_ / id / checkpoint_tree_name,
          .hold = std::shared_ptr<const void>{nullptr, let_go}};
}

std::optional<SavedLayer> CheckpointLayers::hold(const std::string& id) {
  const std::scoped_lock lock{mutex_};
  return count_names(root_ / id) < 0 ? std::nullopt : std::optional{count_hold(id)};
}

void CheckpointLayers::drop(const std::string& id) {
  const fs::path folder = root_ / id;
  const fs::path aside = root_ / make_uid();
  decltype(merged_)::node_type merged;
  {
    const std::scoped_lock lock{mutex_};
    if (--holds_[id] > 0) {
      return;
    }
    holds_.erase(id);
    if (count_names(folder) > 0) {
      return;
    }
    merged = merged_.extract(id);
    ::unlink((folder / checkpoint_info_name).c_str());
    // The id must be free at once, for a layer that is copied here again. A full disk may refuse.
    if (std::rename(folder.c_str(), aside.c_str()) != 0) {
      std::ignore = remove_tree(folder);
      return;
    }
  }
  if (!state_.trash().discard(aside)) {
    std::ignore = remove_tree(aside);
  }
}

void CheckpointLayers::sweep() {
  // What a crash left half made or half destroyed may still name layers.
  state_.trash().drain();
  for (const std::string& id : list_directory(root_).value_or(std::vector<std::string>{})) {
    std::unique_lock lock{mutex_};
    // Dropping this removes the layer unless it is needed.
    const SavedLayer held = count_hold(id);
    lock.unlock();
  }
}

// New layers

Result<SavedLayer> CheckpointLayers::write(const Source& source, const std::stop_token& stop) {
  HUTCH_LET(scratch, state_.scratch());
  const fs::path& draft = scratch->path();
  LinkedDirectories linked;
  const auto note_links = [&](const TreeEntry& entry) {
    if (has_several_names(entry)) {
      linked.note(entry.path);
    }
    return true;
  };
  HUTCH_TRY(copy_stack(source.stack,
                       {.form = TreeForm::overlay,
                        .deletions = source.lowest ? Deletions::of_template : Deletions::all,
                        .keeps = note_links},
                       draft / checkpoint_tree_name, stop));
  HUTCH_TRY(linked.write(draft / linked_name));
  HUTCH_LET(size, measure_tree(draft / checkpoint_tree_name, stop));
  Record record;
  record.add_number("size", static_cast<std::int64_t>(size.bytes));
  record.add("maker", source.maker);
  record.add_number("made", static_cast<std::int64_t>(std::min(size.bytes, source.makers_bytes)));
  HUTCH_TRY(
      write_small_file(draft / checkpoint_info_name, record.encode(saved_layer_format), false));
  HUTCH_TRY(make_directory(root_));

  // Whoever names a layer syncs it first. One whose id is not new could be found without a name.
  const std::string id = source.id.empty() ? make_uid() : source.id;
  if (state_.durable() && !source.id.empty()) {
    HUTCH_TRY(sync_file_system(draft));
  }
  const std::scoped_lock lock{mutex_};
  // A removal that was cut short may have left a folder of this id.
  HUTCH_TRY(remove_tree(root_ / id));
  if (std::rename(draft.c_str(), (root_ / id).c_str()) != 0) {
    return path_failure("write", root_ / id);
  }
  return count_hold(id);
}

Result<SavedLayers> CheckpointLayers::add(const SavedLayers& beneath, const fs::path& tree,
                                          const std::string& maker, const std::stop_token& stop) {
  HUTCH_LET(layers, obtain(beneath, stop));
  const TreeForm form = layers.empty() ? TreeForm::whole : TreeForm::overlay;
  HUTCH_LET(top, write({.stack = {{tree, form}}, .lowest = layers.empty(), .maker = maker}, stop));
  layers.push_back(std::move(top));
  return layers;
}

Result<SavedLayer> CheckpointLayers::fetch(const SavedLayer& layer, bool lowest,
                                           const std::stop_token& stop) {
  const auto turn = writers_.wait(layer.id, stop);
  if (!turn) {
    return fail(Errc::cancelled, "The copy was cancelled");
  }
  if (auto held = hold(layer.id)) {
    return std::move(*held);
  }
  return write({.id = layer.id, .stack = stack_of({layer}), .lowest = lowest}, stop);
}

Result<SavedLayers> CheckpointLayers::obtain(const SavedLayers& layers,
                                             const std::stop_token& stop) {
  SavedLayers here;
  bool copied = false;
  for (const SavedLayer& layer : layers) {
    auto held = hold(layer.id);
    if (!held) {
      HUTCH_LET(copy, fetch(layer, here.empty(), stop));
      held = std::move(copy);
      copied = true;
    }
    here.push_back(std::move(*held));
  }
  if (copied) {
    SavedLayers oldest;
    const std::scoped_lock lock{mutex_};
    if (copies_.empty() || copies_.front().back().id != here.back().id) {
      copies_.push_front(here);
    }
    if (copies_.size() > max_kept_copies) {
      oldest = std::move(copies_.back());
      copies_.pop_back();
    }
  }
  SavedLayers fewest = shorten(here);
  if (fewest.size() > max_depth) {
    HUTCH_TRY(merge(here, stop));
    return shorten(here);
  }
  if (fewest.size() >= long_stack) {
    merge_soon(fewest);
  }
  return fewest;
}

void CheckpointLayers::forget_copies() {
  std::deque<SavedLayers> forgotten;
  const std::scoped_lock lock{mutex_};
  forgotten.swap(copies_);
}

// Merging

SavedLayers CheckpointLayers::shorten(SavedLayers layers) {
  // Holds are dropped only after the lock, which dropping takes.
  SavedLayers replaced;
  const std::scoped_lock lock{mutex_};
  for (auto end = layers.begin(); end != layers.end();) {
    const auto found = merged_.find((end++)->id);
    if (found == merged_.end() || end - layers.begin() < std::ssize(found->second.ids)) {
      continue;
    }
    const auto first = end - std::ssize(found->second.ids);
    if (std::ranges::equal(std::span{first, end}, found->second.ids, {}, &SavedLayer::id)) {
      replaced.insert(replaced.end(), first, end);
      end = layers.insert(layers.erase(first, end), found->second.layer);
    }
  }
  return layers;
}

Result<void> CheckpointLayers::merge(const SavedLayers& layers, const std::stop_token& stop) {
  const auto turn = writers_.wait(layers.back().id, stop);
  if (!turn) {
    return fail(Errc::cancelled, "The merge was cancelled");
  }
  const SavedLayers fewest = shorten(layers);
  if (fewest.size() < long_stack) {
    return {};
  }
  HUTCH_LET(first, first_to_merge(fewest));
  const SavedLayers several{fewest.begin() + static_cast<std::ptrdiff_t>(first), fewest.end()};
  HUTCH_LET(top, description_of(several.back()));
  const std::string maker = top.text("maker");
  HUTCH_LET(makers_bytes, bytes_made_by(several, maker));
  HUTCH_LET(layer, write({.stack = stack_of(several),
                          .lowest = first == 0,
                          .maker = maker,
                          .makers_bytes = makers_bytes},
                         stop));
  Merged merged{.layer = std::move(layer)};
  for (const SavedLayer& part : several) {
    merged.ids.push_back(part.id);
  }
  const std::scoped_lock lock{mutex_};
  std::swap(merged_[several.back().id], merged);
  return {};
}

void CheckpointLayers::merge_soon(const SavedLayers& layers) {
  // Many forks of one long stack need only one merge, and no thread each to wait for it.
  {
    const std::scoped_lock lock{mutex_};
    if (!merging_.insert(layers.back().id).second) {
      return;
    }
  }
  background_([self = shared_from_this(), layers] {
    if (const auto merged = self->merge(layers, {}); !merged) {
      self->warn_("Cannot merge a checkpoint's layers: " + merged.error().message);
    }
    const std::scoped_lock lock{self->mutex_};
    self->merging_.erase(layers.back().id);
  });
}

// What a layer holds

Result<void> CheckpointLayers::begin_tree(const SavedLayer& top, const fs::path& tree,
                                          const std::stop_token& stop) {
  HUTCH_LET(linked, LinkedDirectories::read(top.tree.parent_path() / linked_name));
  const auto keeps = [&](const TreeEntry& entry) {
    return entry.path.find('/') == std::string_view::npos ||
           (S_ISDIR(entry.status.st_mode) ? linked.contains(entry.path) : has_several_names(entry));
  };
  const auto fills = [&](const TreeEntry& directory) {
    return directory.is_root() || linked.contains(directory.path);
  };
  return copy_stack(
      stack_of({top}),
      {.form = TreeForm::overlay, .deletions = Deletions::none, .keeps = keeps, .fills = fills},
      tree, stop);
}

Result<std::uint64_t> CheckpointLayers::size_of(const SavedLayer& layer) {
  HUTCH_LET(record, description_of(layer));
  return bytes_in(record, "size");
}

Result<std::uint64_t> CheckpointLayers::bytes_made_by(const SavedLayers& layers,
                                                      const std::string& maker) {
  std::uint64_t bytes = 0;
  for (const SavedLayer& layer : layers) {
    HUTCH_LET(record, description_of(layer));
    bytes += record.text("maker") == maker ? bytes_in(record, "made") : 0;
  }
  return bytes;
}

}  // namespace hutch
