#pragma once

#include <sys/resource.h>

#include <optional>

namespace hutch {

/// For a program's `main`, never for a library: raises the soft limit on descriptors to the hard
/// one.
void raise_descriptor_limit();

/// The limit that children should get once it has been raised: the one from before, and at least
/// the usual 1,024. Under a very high one, programs that close every possible descriptor crawl.
std::optional<rlimit> descriptor_limit_for_children();

}  // namespace hutch
