#include <hutch/frontends/e2b/envd/routes.hpp>
#include <hutch/frontends/e2b/envd/visit.hpp>
#include <hutch/frontends/http/templates.hpp>
#include <hutch/platform/text/base64.hpp>

namespace hutch::e2b {
namespace {

constexpr std::string_view default_user = "user";

std::string named_user(const http::Request& request) {
  constexpr std::string_view scheme = "Basic ";
  const auto header = request.header("Authorization").value_or("");
  if (!header.starts_with(scheme)) {
    return request.query("username").value_or("");
  }
  const auto encoded = header.substr(scheme.size());
  const auto credentials = from_base64(encoded).value_or(std::string{encoded});
  return credentials.substr(0, credentials.find(':'));
}

Task<Result<TemplateUser>> account_in(Sandbox box) {
  HUTCH_AWAIT_LET(info, box.info_async());
  const bool local = info.provider == "local";
  if (local && !info.template_name.empty()) {
    HUTCH_AWAIT_LET(image, http::find_template(info.template_name));
    co_return image->user;
  }
  co_return TemplateUser{.name = std::string{default_user},
                         .home = local ? "/home/user" : info.working_directory};
}

/// Asking whether a sandbox runs does not wake it.
Reply health(Api api, Exchange& exchange) {
  HUTCH_CO_LET(uid, authenticate(api, exchange));
  HUTCH_AWAIT_LET(box, find_sandbox(api, uid));
  HUTCH_AWAIT_LET(status, box.status_async());
  if (!is_running(status)) {
    co_return fail(Errc::not_ready, "The sandbox is not running");
  }
  co_return http::no_content();
}

}  // namespace

bool is_absence(const Error& error) {
  return error.code == Errc::destroyed || (error.code == Errc::not_ready && !error.cause);
}

std::string named_sandbox(const http::Request& request) {
  return std::string{request.header(sandbox_header).value_or("")};
}

Failure unauthenticated(Exchange& exchange, std::string_view reason) {
  exchange.refusal_status = 401;
  return fail(Errc::permission_denied, "{}", reason);
}

Result<std::string> authenticate(const Api& api, Exchange& exchange) {
  auto uid = named_sandbox(exchange.request);
  const auto token = exchange.request.header("X-Access-Token").value_or("");
  if (uid.empty() || !api.context.access.is_sandbox_token(uid, token)) {
    return unauthenticated(exchange,
                           "X-Access-Token is not the token of the sandbox in E2b-Sandbox-Id");
  }
  api.signers->remember(uid);
  return uid;
}

Task<Result<Visit>> enter(Api api, Exchange& exchange, std::string uid) {
  HUTCH_AWAIT_LET(box, find_sandbox(api, uid));
  HUTCH_AWAIT_LET(status, box.status_async());
  if (status == Status::starting) {
    const CallOptions until_left{.stop = exchange.left()};
    HUTCH_AWAIT(box.ensure_running_async(until_left));
  } else if (status != Status::running) {
    HUTCH_AWAIT_LET(info, box.info_async());
    HUTCH_AWAIT(wake(api, box, info, exchange.left()));
  }
  const CallOptions options{.stop = exchange.left(), .wake = false};
  Visit visit{.box = box, .options = options, .user = named_user(exchange.request)};
  co_return visit;
}

Task<Result<Visit>> admit(Api api, Exchange& exchange) {
  HUTCH_CO_LET(uid, authenticate(api, exchange));
  co_return co_await enter(api, exchange, uid);
}

Task<Result<std::string>> resolve_as_user(Visit visit, std::string path) {
  const bool from_home = path == "~" || path.starts_with("~/");
  const bool as_default = visit.user.empty() || visit.user == default_user;
  if (as_default && !from_home) {
    co_return path;
  }
  HUTCH_AWAIT_LET(account, account_in(visit.box));
  if (!as_default && visit.user != account.name) {
    co_return fail(Errc::invalid_argument,
                   "This sandbox has one user, {}, and cannot act as {}; leave `user` out",
                   account.name, visit.user);
  }
  co_return from_home ? account.home + path.substr(1) : path;
}

void add_health_route(Api api, http::Router& router) {
  router.add("GET", "/health", api.handler(health));
}

}  // namespace hutch::e2b
