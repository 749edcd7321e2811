#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <thread>

#include <hutch/embed/templates/pull/downloads.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/name_hash.hpp>
#include <hutch/storage/tree.hpp>

namespace hutch::pull {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds turn_check_interval{20};
constexpr std::chrono::hours failed_pull_lifetime{24};

/// A folder's name is its template's in hexadecimal, after this.
constexpr std::string_view folder_prefix = "for-";

bool lock_byte(const Fd& file, off_t byte, short type) {
  struct flock range {};
  range.l_type = type;
  range.l_start = byte;
  range.l_len = 1;
  return ::fcntl(file.get(), F_OFD_SETLK, &range) == 0;
}

}  // namespace

// A child that was forked meanwhile has the file too, so closing it would not end the turn.
Turn::~Turn() {
  if (file_) {
    lock_byte(file_, byte_, F_UNLCK);
  }
}

bool Turn::try_to_take() const {
  return lock_byte(file_, byte_, F_WRLCK);
}

Result<Downloads> Downloads::at(const fs::path& template_directory) {
  HUTCH_LET(layout, storage::TemplateLayout::at(template_directory));
  return Downloads{std::move(layout)};
}

Result<fs::path> Downloads::folder(std::string_view name) const {
  HUTCH_LET(manifest, layout_.manifest(name));
  return root() / (std::string{folder_prefix} + manifest.filename().native());
}

Result<Turn> Downloads::take_turn(const fs::path& file,
                                  const std::function<Result<void>()>& waiting) const {
  HUTCH_TRY(storage::claim_directory(layout_.root(), "template directory"));
  HUTCH_TRY(storage::make_directory(root()));
  // Each name locks one byte of one file, so there are no lock files to clear away.
  const fs::path locks = root() / "turns.lock";
  const std::string hash = storage::name_hash(file.filename().native());
  Turn turn{Fd{::open(locks.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR)},
            static_cast<off_t>(std::stoull(hash.substr(hash.size() - 15), nullptr, 16))};
  while (!turn.try_to_take()) {
    if (errno != EAGAIN && errno != EACCES) {
      return storage::path_failure("lock", locks);
    }
    HUTCH_TRY(waiting());
    std::this_thread::sleep_for(turn_check_interval);
  }
  return turn;
}

bool Downloads::borrow(const fs::path& file) const {
  for (const std::string& name :
       storage::list_directory(root(), folder_prefix).value_or(std::vector<std::string>{})) {
    if (::link((root() / name / "blobs" / file.filename()).c_str(), file.c_str()) == 0) {
      return true;
    }
  }
  return ::access(file.c_str(), F_OK) == 0;
}

void Downloads::sweep(std::string_view removed) const {
  const fs::path unwanted = folder(removed).value_or(fs::path{});
  for (const std::string& name :
       storage::list_directory(root(), folder_prefix).value_or(std::vector<std::string>{})) {
    std::error_code error;
    const fs::path found = root() / name;
    const bool stale =
        !fs::exists(layout_.manifests() / name.substr(folder_prefix.size()), error) &&
        fs::last_write_time(found, error) < fs::file_time_type::clock::now() - failed_pull_lifetime;
    if (found != unwanted && !stale) {
      continue;
    }
    if (const auto turn = take_turn(found, [] { return fail(Errc::not_ready, "It is in use"); })) {
      std::ignore = remove_tree(found);
    }
  }
}

}  // namespace hutch::pull
