#pragma once

#include <memory>
#include <utility>

#include <hutch/providers/provider.hpp>
#include <hutch/storage/state_directory.hpp>

namespace hutch {

/// The tree that a provider has saved in a scratch directory, which lasts as long as the result.
inline std::shared_ptr<const SavedTree> saved_in(std::shared_ptr<ScratchDirectory> scratch,
                                                 bool disposable) {
  struct Owning {
    SavedTree tree{};
    std::shared_ptr<ScratchDirectory> scratch{};
  };
  const auto owning = std::make_shared<Owning>();
  owning->tree = {.directory = scratch->path(), .disposable = disposable};
  owning->scratch = std::move(scratch);
  return {owning, &owning->tree};
}

}  // namespace hutch
