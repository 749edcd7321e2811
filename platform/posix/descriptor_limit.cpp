#include <algorithm>
#include <atomic>

#include <hutch/platform/posix/descriptor_limit.hpp>

namespace hutch {
namespace {

/// Zero until the limit has been raised.
std::atomic<rlim_t> soft_limit_for_children = 0;

}  // namespace

void raise_descriptor_limit() {
  if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
    soft_limit_for_children = std::max<rlim_t>(limit.rlim_cur, 1024);
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
}

std::optional<rlimit> descriptor_limit_for_children() {
  rlimit limit{};
  if (soft_limit_for_children == 0 || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) {
    return std::nullopt;
  }
  limit.rlim_cur = std::min(soft_limit_for_children.load(), limit.rlim_max);
  return limit;
}

}  // namespace hutch
