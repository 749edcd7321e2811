#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <tl/expected.hpp>

#include <hutch/messages/json_fields.hpp>

namespace hutch {

/// Why a request failed. The codes are the same in C++, over HTTP and in `--json`.
enum class Errc : std::uint8_t {
  destroyed = 1,          ///< The sandbox is gone for good.
  feature_not_supported,  ///< The provider lacks the capability in `Error::feature`.
  no_sandbox,             ///< The runtime has sandboxes disabled.
  not_ready,              ///< The sandbox is not running, and could or may not be started.
  start_failed,           ///< The provider could not find, connect or create.
  stop_failed,            ///< The provider could not stop or pause.
  destroy_failed,         ///< The provider could not destroy; only another destroy helps.
  hook_failed,            ///< A hook returned an error or threw.
  mount_failed,           ///< A host directory could not be mounted.
  isolation_unavailable,  ///< The host cannot confine or limit as asked.
  sandbox_lost,           ///< The environment died by itself.
  node_unavailable,       ///< The machine that serves the sandbox does not answer.
  invalid_argument,       ///< The request is malformed.
  invalid_config,         ///< The options or the configuration file are malformed.
  not_found,              ///< No such session, process, file or checkpoint.
  already_exists,         ///< The name is taken.
  permission_denied,      ///< The sandbox's rules forbid it.
  timeout,                ///< A step or a wait passed its deadline.
  cancelled,              ///< The caller, a forced destroy or the runtime's end called it off.
  resource_exhausted,     ///< A stated bound, or the machine's memory, disk or descriptors.
  internal,               ///< Anything that has no other code.
  files_lost,             ///< The sandbox came back with older files or none. Nothing was run.
};

/// A failure, with a message that names the cause and, where there is one, the remedy.
struct Error {
  Errc code = Errc::internal;
  std::string message{};
  /// The code of the failure behind this one, such as why a lazy start was `not_ready`.
  std::optional<Errc> cause{};
  /// The missing capability, for `feature_not_supported`.
  std::string feature{};

  bool operator==(const Error&) const = default;

  static constexpr JsonSchema json_schema{"Error"};
  static constexpr void json_fields(auto field) {
    field("code", &Error::code);
    field("message", &Error::message);
    field("cause", &Error::cause,
          {"The code of the failure behind this one", JsonForm::optional_text});
    field("feature", &Error::feature, {"The missing capability", JsonForm::optional_text});
  }
};

/// What every call returns: a value or an `Error`.
template <class T>
using Result = tl::expected<T, Error>;

/// An error on its way into any `Result`.
using Failure = tl::unexpected<Error>;

/// The code's name as it is spelled in the enum.
std::string_view to_string(Errc code);

/// The code with that name, if there is one.
std::optional<Errc> parse_errc(std::string_view name);

/// The error for a missing capability: "Sandbox does not support processes".
Failure unsupported(std::string_view feature);

}  // namespace hutch
