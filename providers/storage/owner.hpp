#pragma once

#include <sys/types.h>

namespace hutch {

/// Whom files belong to on the host.
struct Owner {
  uid_t user = 0;
  gid_t group = 0;

  bool operator==(const Owner&) const = default;
};

}  // namespace hutch
