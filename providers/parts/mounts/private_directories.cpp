#include <sys/stat.h>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/parts/mounts/private_directories.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/template.hpp>

namespace hutch {
namespace {

namespace fs = std::filesystem;

bool make_private_directory(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  return ::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST;
}

}  // namespace

Result<Paths> private_directories(Services& services, const fs::path& templates,
                                  const Paths& mounted) {
  StateDirectory& state = services.state();
  HUTCH_LET(mounts, read_mount_table());
  // If it cannot be made, no other runtime can put its state there either.
  const auto temporary = state.temporary_parent().value_or(fs::path{});
  Paths all;
  for (const auto& named : {temporary, state.path(), services.checkpoint_directory(), templates,
                            default_state_directory().value_or(fs::path{}),
                            default_template_directory().value_or(fs::path{})}) {
    if (named.empty()) {
      continue;
    }
    std::error_code error;
    const auto real = fs::weakly_canonical(fs::absolute(named, error), error);
    const auto directory = normal_path(real);
    if (error || lies_within_any(directory, all)) {
      continue;
    }
    if (fs::exists(directory, error) ||
        (lies_within_any(directory, mounted) && make_private_directory(directory))) {
      const auto aliases = aliases_of(directory, mounts);
      all.insert(all.end(), aliases.begin(), aliases.end());
    }
  }
  // A directory that lies in another is hidden with it.
  const Paths listed = all;
  std::erase_if(all,
                [&](const fs::path& path) { return lies_within_any(path.parent_path(), listed); });
  return all;
}

}  // namespace hutch
