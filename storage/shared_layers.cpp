#include <sys/stat.h>

#include <cstdio>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/session.hpp>
#include <hutch/storage/checkpoint_folder.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/shared_layers.hpp>
#include <hutch/storage/stack_walk.hpp>

// A copy of a layer is the folder `layers/ID/COPY`, with its `tree` and a folder `users` that has
// an entry for each checkpoint. The copy exists for as long as `users` does. That needs no lock,
// even on NFS: a folder can be removed only while it is empty, and takes no entry afterwards. There
// is more than one copy only if runtimes brought the layer at the same moment.

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;

fs::path copies_of(const fs::path& root, const std::string& id) {
  return root / "layers" / id;
}

fs::path users_of(const fs::path& copy) {
  return copy / "users";
}

Result<bool> join_a_copy(const fs::path& copies, const fs::path& folder) {
  HUTCH_LET(names, list_directory(copies));
  for (const std::string& name : names) {
    const fs::path entry = users_of(copies / name) / folder.filename();
    if (::mknod(entry.c_str(), S_IFREG | 0600, 0) == 0 || errno == EEXIST) {
      return true;
    }
    if (errno != ENOENT) {
      return path_failure("write", entry);
    }
  }
  return false;
}

Result<void> bring_a_copy(const fs::path& copies, const fs::path& folder, const SavedLayer& layer,
                          const std::stop_token& stop) {
  const fs::path draft = folder / "incoming";
  HUTCH_TRY(make_directory(users_of(draft)));
  HUTCH_TRY(write_small_file(users_of(draft) / folder.filename(), {}, false));
  HUTCH_TRY(copy_stack(stack_of({layer}), {.form = TreeForm::overlay, .deletions = Deletions::all},
                       draft / checkpoint_tree_name, stop));
  HUTCH_TRY(sync_file_system(draft));
  // The folder of the copies goes whenever it is empty, so it may have to be made again.
  constexpr int max_attempts = 100;
  const fs::path copy = copies / make_uid();
  for (int attempt = 0; attempt < max_attempts; ++attempt) {
    HUTCH_TRY(make_directory(copies));
    if (std::rename(draft.c_str(), copy.c_str()) == 0) {
      return {};
    }
    if (errno != ENOENT) {
      break;
    }
  }
  return path_failure("write", copy);
}

Result<fs::path> find_copy(const fs::path& copies, const fs::path& folder) {
  HUTCH_LET(names, list_directory(copies));
  for (const std::string& name : names) {
    if (::access((users_of(copies / name) / folder.filename()).c_str(), F_OK) == 0) {
      return copies / name;
    }
  }
  return fail(Errc::invalid_config, "The checkpoint in {} is damaged: its layer {} is missing",
              folder.native(), copies.filename().native());
}

}  // namespace

Result<void> share_layers(const fs::path& root, const fs::path& folder, const SavedLayers& layers,
                          const std::stop_token& stop) {
  HUTCH_TRY(make_directory(folder / layer_list_name));
  for (std::size_t index = 0; index < layers.size(); ++index) {
    const SavedLayer& layer = layers[index];
    // The list comes first, so that whoever clears up after a crash finds what the folder uses.
    HUTCH_TRY(write_small_file(layer_entry(folder, index, layer.id), {}, false));
    HUTCH_LET(joined, join_a_copy(copies_of(root, layer.id), folder));
    if (!joined) {
      HUTCH_TRY(bring_a_copy(copies_of(root, layer.id), folder, layer, stop));
    }
  }
  return {};
}

Result<SavedLayers> find_shared_layers(const fs::path& root, const fs::path& folder) {
  HUTCH_LET(ids, read_layer_ids(folder));
  SavedLayers layers;
  for (const std::string& id : ids) {
    HUTCH_LET(copy, find_copy(copies_of(root, id), folder));
    layers.push_back({.id = id, .tree = copy / checkpoint_tree_name});
  }
  return layers;
}

void leave_shared_layers(const fs::path& root, const fs::path& folder) {
  const std::vector<std::string> none;
  for (const std::string& id : read_layer_ids(folder).value_or(none)) {
    const fs::path copies = copies_of(root, id);
    for (const std::string& name : list_directory(copies).value_or(none)) {
      const fs::path users = users_of(copies / name);
      ::unlink((users / folder.filename()).c_str());
      if (::rmdir(users.c_str()) == 0 || errno == ENOENT) {
        std::ignore = remove_tree(copies / name);
      }
    }
    ::rmdir(copies.c_str());
  }
}

}  // namespace hutch::storage
