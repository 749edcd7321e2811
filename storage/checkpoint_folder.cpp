#include <hutch/messages/fail.hpp>
#include <hutch/storage/checkpoint_folder.hpp>
#include <hutch/storage/checkpoint_record.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch::storage {

Result<CheckpointInfo> fill_checkpoint_folder(const std::filesystem::path& folder,
                                              CheckpointInfo info,
                                              const CheckpointBackend::Fill& fill) {
  const auto tree = folder / checkpoint_tree_name;
  HUTCH_TRY(make_directory(tree));
  HUTCH_TRY(guarded("Saving a checkpoint", [&] { return fill(tree); }));
  HUTCH_LET(size, measure_tree(tree));
  info.size = size.bytes;
  const std::string record =
      encode_checkpoint_of_tree(info, size.has_owners && can_have_owners(info));
  HUTCH_TRY(write_small_file(folder / checkpoint_info_name, record, false));
  return info;
}

Result<CheckpointInfo> read_checkpoint_folder(const std::filesystem::path& folder) {
  HUTCH_LET(bytes, read_small_file(folder / checkpoint_info_name));
  return decode_checkpoint(bytes, fmt::format("The checkpoint in {}", folder.native()));
}

}  // namespace hutch::storage
