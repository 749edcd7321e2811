#pragma once

#include <functional>
#include <memory>
#include <string>

#include <hutch/embed/runtime.hpp>
#include <hutch/frontends/http/access.hpp>
#include <hutch/frontends/http/waiting.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/log.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::http {

/// What the sites of one server share. It outlives the server.
struct Context {
  const Runtime& runtime;
  Access access;
  /// A port's pages are served from `PORT-UID.domain`. It ends in `:PORT` where that is needed.
  std::string domain = "localhost";
  /// Whether clients reach the server over TLS, its own or a proxy's.
  bool secure = false;
  /// Whether a sandbox's profile opens its ports to anyone. If empty, none does.
  std::function<bool(const SandboxInfo&)> has_public_ports{};
  LogSink log{};
};

/// Looks up one of this machine's templates, away from the loop.
inline Task<Result<std::shared_ptr<const TemplateInfo>>> find_template(std::string name) {
  auto lookup = off_loop<Result<std::shared_ptr<const TemplateInfo>>>(
      [name] { return guarded("Looking up a template", [&] { return hold_template({}, name); }); });
  co_return co_await std::move(lookup);
}

}  // namespace hutch::http
