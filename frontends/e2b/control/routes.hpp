#pragma once

#include <string>

#include <hutch/frontends/e2b/api.hpp>

// The control plane: the routes that take the server's key.

namespace hutch::e2b {

/// Create and fork.
void add_create_routes(Api api, http::Router& router);

/// Connect, timeout, pause, network and kill.
void add_lifecycle_routes(Api api, http::Router& router);

/// List, info and metrics.
void add_information_routes(Api api, http::Router& router);

/// Aliases and snapshots.
void add_template_routes(Api api, http::Router& router);

/// What one of E2B's template ids stands for: a profile, a checkpoint or a template, in that
/// order. Only those three members of the result are set.
Task<Result<SessionOptions>> resolve_template(Api api, std::string id);

}  // namespace hutch::e2b
