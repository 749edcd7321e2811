#pragma once

#include <functional>
#include <string>

#include <hutch/embed/runtime.hpp>
#include <hutch/frontends/http/access.hpp>
#include <hutch/messages/log.hpp>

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

}  // namespace hutch::http
