#pragma once

#include <string>
#include <string_view>

#include <hutch/frontends/e2b/api.hpp>

namespace hutch::e2b {

inline constexpr std::string_view sandbox_header = "E2b-Sandbox-Id";
inline constexpr std::string_view port_header = "E2b-Sandbox-Port";

/// The SDKs and Mastra search for these words before they resume a sandbox.
inline constexpr std::string_view absence_message = "The sandbox was not found";

/// Whether an error means that the sandbox is paused or gone.
bool is_absence(const Error& error);

/// A request that has been let into a running sandbox.
struct Visit {
  Sandbox box;
  /// They wake nothing, and stop when the client leaves.
  CallOptions options;
  /// Empty for the default user.
  std::string user;

  Files files() const { return box.files(options); }
};

/// The uid in a request's `sandbox_header`, which is not yet checked.
std::string named_sandbox(const http::Request& request);

/// Refuses a request with 401.
Failure unauthenticated(Exchange& exchange, std::string_view reason);

/// The uid of the sandbox whose token the request has.
Result<std::string> authenticate(const Api& api, Exchange& exchange);

/// Lets in a request whose credential has been checked. It wakes a sandbox that has `autoResume`.
Task<Result<Visit>> enter(Api api, Exchange& exchange, std::string uid);

/// `authenticate`, and then `enter`.
Task<Result<Visit>> admit(Api api, Exchange& exchange);

/// As `admit`, for `/files`, where a signature may stand in for the token and the sandbox's id.
Task<Result<Visit>> admit_transfer(Api api, Exchange& exchange);

/// Refuses any user but the sandbox's one, and replaces a leading `~` in `path` with its home.
Task<Result<std::string>> resolve_as_user(Visit visit, std::string path);

}  // namespace hutch::e2b
