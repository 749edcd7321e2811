#pragma once

#include <hutch/messages/error.hpp>
#include <hutch/messages/session.hpp>

// A session can narrow the idle and lifetime limits that its specification grants, and never widen
// them. Of the actions, `pause` is the mildest and `destroy` the most final.

namespace hutch {

/// Refuses a limit that is longer than the granted one, and a milder action for idleness.
Result<void> check_within(const Expiry& asked, const Expiry& granted);

/// Brings the end of the record's lifetime forward to the granted one, which counts from when the
/// session opened. A granted pause or stop that was due by `now` is spent, and bounds nothing.
void cap_lifetime(SessionRecord& record, const Expiry& granted, Time now);

}  // namespace hutch
