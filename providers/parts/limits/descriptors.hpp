#pragma once

#include <hutch/messages/error.hpp>

namespace hutch {

class Services;

/// Fails with `resource_exhausted` and the cure if a new sandbox would take descriptors that the
/// running ones need for their commands. It makes a few system calls.
Result<void> check_descriptors(Services& services);

}  // namespace hutch
