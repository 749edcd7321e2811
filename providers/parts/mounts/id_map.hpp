#pragma once

#include <hutch/messages/error.hpp>
#include <hutch/storage/owner.hpp>

namespace hutch {

/// Makes the files of `owner` in a detached mount those of `sandbox`, and the other way round for
/// what is written. Only root can.
Result<void> map_owner(int tree, Owner owner, Owner sandbox);

}  // namespace hutch
