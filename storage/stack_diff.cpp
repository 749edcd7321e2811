#include <algorithm>
#include <iterator>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/ownership.hpp>
#include <hutch/storage/stack_diff.hpp>

namespace hutch::storage {
namespace {

FileType type_of_entry(mode_t mode) {
  if (S_ISDIR(mode) || S_ISLNK(mode)) {
    return S_ISDIR(mode) ? FileType::directory : FileType::symlink;
  }
  return S_ISREG(mode) ? FileType::file : FileType::other;
}

/// Whether `other` has the same bytes wherever `file` has data. One that is being written differs.
Result<bool> matches_data(const TreeEntry& file, const TreeEntry& other,
                          const std::stop_token& stop) {
  std::string theirs;
  for (off_t offset = 0; offset < file.status.st_size;) {
    HUTCH_LET(extent, next_extent(file, offset));
    offset = extent.begin;
    const auto same = read_extent(file, extent, [&](std::string_view bytes) -> Result<void> {
      theirs.resize(bytes.size());
      const ssize_t size = ::pread(other.fd, theirs.data(), theirs.size(), offset);
      offset += std::ssize(bytes);
      if (stop.stop_requested() || size != std::ssize(bytes) || theirs != bytes) {
        return Failure{Error{Errc::cancelled}};
      }
      return {};
    });
    if (!same) {
      return false;
    }
  }
  return true;
}

class ChangeList {
 public:
  void add(const std::string& path, ChangeKind kind, mode_t mode) {
    path_bytes_ += path.size();
    changes_.truncated = changes_.truncated || changes_.entries.size() == Changes::max_entries ||
                         path_bytes_ > Changes::max_path_bytes;
    if (!changes_.truncated) {
      changes_.entries.push_back({.path = path, .kind = kind, .type = type_of_entry(mode)});
    }
  }

  bool is_full() const { return changes_.truncated; }

  Changes take() && {
    const auto rank = [](char letter) {
      return letter == '/' ? 0 : static_cast<unsigned char>(letter);
    };
    std::ranges::stable_sort(changes_.entries, [&](const Change& left, const Change& right) {
      return std::ranges::lexicographical_compare(left.path, right.path, {}, rank, rank);
    });
    return std::move(changes_);
  }

 private:
  Changes changes_;
  std::size_t path_bytes_ = 0;
};

class Comparison {
 public:
  Comparison(const ComparedFolder& folder, const HostIds& ids, const std::stop_token& stop,
             ChangeList& list)
      : folder_(folder),
        ids_(ids),
        stop_(stop),
        list_(list),
        before_(folder.before),
        now_(folder.now),
        path_(folder.path) {}

  Result<void> run() {
    HUTCH_TRY(before_.enter_root());
    HUTCH_TRY(now_.enter_root());
    HUTCH_TRY(begin_directory(true));
    while (!frames_.empty() && !list_.is_full()) {
      HUTCH_TRY(frames_.back().next < frames_.back().names.size() ? compare_next() : leave());
      if (stop_.stop_requested()) {
        return fail(Errc::cancelled, "The comparison was cancelled");
      }
    }
    return {};
  }

 private:
  using Found = StackCursor::Found;

  struct Frame {
    std::size_t path_size = 0;
    /// Whether the directory was there before. If not, `before_` has stayed outside it.
    bool existed = false;
    std::vector<std::string> names{};
    std::size_t next = 0;
  };

  std::vector<std::size_t> shared_layers(const StackCursor& cursor) const {
    auto layers = cursor.layers();
    std::erase_if(layers, [this](std::size_t layer) { return layer >= folder_.shared; });
    return layers;
  }

  Result<void> begin_directory(bool existed) {
    const bool same_base = existed && shared_layers(before_) == shared_layers(now_);
    const std::size_t lowest = same_base ? folder_.shared : 0;
    HUTCH_LET(present, now_.names(lowest));
    HUTCH_LET(former, existed ? before_.names(lowest) : std::vector<std::string>{});
    Frame frame{.path_size = path_.size(), .existed = existed};
    std::ranges::set_union(present, former, std::back_inserter(frame.names));
    frames_.push_back(std::move(frame));
    return {};
  }

  Result<void> leave() {
    const bool existed = frames_.back().existed;
    frames_.pop_back();
    HUTCH_TRY(now_.ascend());
    return existed ? before_.ascend() : Result<void>{};
  }

  static Result<std::optional<Found>> visible(const StackCursor& cursor, const std::string& name) {
    HUTCH_LET(found, cursor.find(name));
    return found && is_whiteout(found->status) ? std::nullopt : found;
  }

  bool leads_to_hidden() const {
    return std::ranges::any_of(folder_.hidden, [this](const std::string& hidden) {
      return hidden.starts_with(path_) && hidden[path_.size()] == '/';
    });
  }

  Result<void> compare_next() {
    Frame& frame = frames_.back();
    const std::string name = std::move(frame.names[frame.next++]);
    path_.resize(frame.path_size);
    path_.append("/").append(name);
    if (std::ranges::find(folder_.hidden, path_) != folder_.hidden.end()) {
      return {};
    }
    HUTCH_LET(present, visible(now_, name));
    HUTCH_LET(former, frame.existed ? visible(before_, name) : std::optional<Found>{});
    if (!present) {
      if (former) {
        list_.add(path_, ChangeKind::removed, former->status.st_mode);
      }
      return {};
    }
    const mode_t mode = present->status.st_mode;
    if (former) {
      HUTCH_LET(same, is_same(name, *former, *present));
      if (!same) {
        list_.add(path_, ChangeKind::changed, mode);
      }
    } else if (!S_ISDIR(mode) || !leads_to_hidden()) {
      list_.add(path_, ChangeKind::added, mode);
    }
    if (!S_ISDIR(mode)) {
      return {};
    }
    const bool existed = former && S_ISDIR(former->status.st_mode);
    HUTCH_TRY(now_.descend(name));
    HUTCH_TRY(existed ? before_.descend(name) : Result<void>{});
    return begin_directory(existed);
  }

  Result<bool> is_same(const std::string& name, const Found& former, const Found& present) const {
    const auto entry_of = [&](const Found& found) {
      return TreeEntry{
          .parent = found.parent, .name = name.c_str(), .path = path_, .status = found.status};
    };
    const EntryStatus& was = former.status;
    const EntryStatus& is = present.status;
    if (file_id(was) == file_id(is)) {
      return true;
    }
    if (was.st_mode != is.st_mode || ids_.slots(owner_of(was)) != ids_.slots(owner_of(is))) {
      return false;
    }
    if (S_ISLNK(is.st_mode)) {
      return read_link(entry_of(former)).value_or("") == read_link(entry_of(present)).value_or("");
    }
    if (!S_ISREG(is.st_mode) || was.st_size != is.st_size) {
      return !S_ISREG(is.st_mode);
    }
    bool same = false;
    HUTCH_TRY(with_open_file(entry_of(former), [&](const TreeEntry& old_file) {
      return with_open_file(entry_of(present), [&](const TreeEntry& new_file) -> Result<void> {
        // Only if the old file has holes can the new one have data that is not compared by this.
        const bool is_dense = was.st_blocks * S_BLKSIZE >= was.st_size;
        same = matches_data(old_file, new_file, stop_).value_or(false) &&
               (is_dense || matches_data(new_file, old_file, stop_).value_or(false));
        return {};
      });
    }));
    return same;
  }

  const ComparedFolder& folder_;
  const HostIds& ids_;
  const std::stop_token& stop_;
  ChangeList& list_;
  StackCursor before_;
  StackCursor now_;
  std::vector<Frame> frames_;
  std::string path_;
};

}  // namespace

Result<Changes> find_changes(const std::vector<ComparedFolder>& folders,
                             const std::stop_token& stop) {
  HUTCH_LET(ids, host_ids());
  ChangeList list;
  HUTCH_TRY(as_every_owner([&]() -> Result<void> {
    for (const ComparedFolder& folder : folders) {
      HUTCH_TRY(Comparison(folder, *ids, stop, list).run());
    }
    return {};
  }));
  return std::move(list).take();
}

}  // namespace hutch::storage
