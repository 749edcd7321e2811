#pragma once

#include <hutch/frontends/e2b/envd/visit.hpp>

namespace hutch::e2b {

/// `admit` for `/files`, where a signature may stand in for the token and the sandbox's id.
Task<Result<Visit>> admit_transfer(Api api, Exchange& exchange);

}  // namespace hutch::e2b
