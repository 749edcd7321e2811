#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/kernel_file.hpp>
#include <hutch/providers/parts/limits/descriptors.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch {
namespace {

/// Whether the last check failed, so that a shortage is logged once.
struct DescriptorShortage {
  std::atomic<bool> reported = false;
};

bool has_more_open_than(std::uint64_t most) {
  constexpr const char* open_descriptors = "/proc/self/fd";
  // Linux 6.2 and later give the count as the directory's size.
  if (struct stat status{}; ::stat(open_descriptors, &status) == 0 && status.st_size > 0) {
    return static_cast<std::uint64_t>(status.st_size) > most;
  }
  // The size of the kernel's table bounds the count, and spares most runtimes the listing.
  const auto status = read_kernel_file("/proc/self/status").value_or("");
  constexpr std::string_view key = "FDSize:\t";
  if (const auto at = status.find(key);
      at != std::string::npos && leading_number(status.substr(at + key.size())) <= most) {
    return false;
  }
  const auto names = storage::list_directory(open_descriptors, "");
  return names ? names->size() > most : names.error().code == Errc::resource_exhausted;
}

}  // namespace

Result<void> check_descriptors(Services& services) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const std::uint64_t all = limit.rlim_cur;
  const auto reserve = std::min(all, std::max<std::uint64_t>(all / 4, 32));
  auto& reported = services.shared<DescriptorShortage>().reported;
  if (!has_more_open_than(all - reserve)) {
    reported = false;
    return {};
  }
  auto failure = fail(Errc::resource_exhausted,
                      "Cannot start another sandbox, because the runtime is near its limit of {} "
                      "open files; stop some sandboxes, or raise the limit with `ulimit -n` or a "
                      "service's LimitNOFILE",
                      all);
  if (!reported.exchange(true)) {
    services.log(LogLevel::warning, failure.value().message);
  }
  return failure;
}

}  // namespace hutch
