#include <fcntl.h>
#include <sys/stat.h>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/local/etc_contents.hpp>
#include <hutch/providers/local/system_etc.hpp>
#include <hutch/storage/name_hash.hpp>

namespace hutch::local {
namespace {

/// An upgrade changes the system hundreds of times, and each /etc is kept while the runtime lives.
constexpr std::chrono::minutes etc_renewal_interval{1};

// These set errno on failure. They set modes outright, whatever the host program's umask.

bool make_etc_entry(int etc, const char* path, const EtcFolder& /*folder*/) {
  return ::mkdirat(etc, path, 0755) == 0 && ::fchmodat(etc, path, 0755, 0) == 0;
}

bool make_etc_entry(int etc, const char* path, const PublicFile& content) {
  const mode_t mode = content.executable ? 0755 : 0644;
  const Fd file{::openat(etc, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)};
  return file && ::fchmod(file.get(), mode) == 0 && storage::write_at(file.get(), content.text, 0);
}

bool make_etc_entry(int etc, const char* path, const EtcLink& link) {
  return ::symlinkat(link.target.c_str(), etc, path) == 0;
}

Result<void> build_system_etc(const std::filesystem::path& root,
                              const std::filesystem::path& target) {
  HUTCH_LET(contents, etc_contents(root));
  const auto failure = [&] {
    return storage::path_failure("build the sandboxes' /etc in", target);
  };
  if (!make_etc_entry(AT_FDCWD, target.c_str(), EtcFolder{})) {
    return failure();
  }
  const Fd etc{::open(target.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
  if (!etc) {
    return failure();
  }
  for (const auto& entry : contents) {
    const auto make = [&](const auto& kind) {
      return make_etc_entry(etc.get(), entry.first.c_str(), kind);
    };
    if (!std::visit(make, entry.second)) {
      return failure();
    }
  }
  return {};
}

Result<storage::CachedTree> hold_cached_etc(const std::filesystem::path& root,
                                            const std::string& stamp) {
  HUTCH_LET(cache, storage::etc_cache_directory());
  HUTCH_LET(boot, read_kernel_file("/proc/sys/kernel/random/boot_id"));
  return storage::hold_cached_tree(cache, storage::name_hash(boot + stamp),
                                   std::bind_front(build_system_etc, root));
}

}  // namespace

Result<std::filesystem::path> SystemEtc::path() {
  const std::scoped_lock lock{mutex_};
  const auto now = std::chrono::steady_clock::now();
  // Anyone may empty their cache directory at any time.
  const bool present = ::access(current_.c_str(), F_OK) == 0;
  if (present && now < next_renewal_) {
    return current_;
  }
  auto stamp = etc_stamp(root_);
  if (present && stamp == stamp_) {
    return current_;
  }
  auto renewed = hold(stamp);
  if (present) {
    next_renewal_ = now + etc_renewal_interval;
  }
  if (!renewed) {
    return present ? current_ : renewed;
  }
  current_ = std::move(*renewed);
  stamp_ = std::move(stamp);
  return current_;
}

Result<std::filesystem::path> SystemEtc::hold(const std::string& stamp) {
  auto cached = hold_cached_etc(root_, stamp);
  if (cached) {
    return cached_.emplace_back(std::move(*cached)).path;
  }
  services_.log(LogLevel::debug, "The sandboxes' /etc is not cached: " + cached.error().message);
  HUTCH_LET(scratch, services_.state().scratch());
  auto etc = scratch->path() / "etc";
  HUTCH_TRY(build_system_etc(root_, etc));
  uncached_.push_back(std::move(scratch));
  return etc;
}

}  // namespace hutch::local
