#include <algorithm>
#include <charconv>

#include <hutch/frontends/http/ports.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::http {
namespace {

constexpr std::size_t uid_length = 24;

struct PortAddress {
  std::uint16_t port = 0;
  std::string uid{};
};

std::optional<PortAddress> parse_host(std::string_view host) {
  PortAddress address;
  const auto [end, error] = std::from_chars(host.begin(), host.end(), address.port);
  const std::string_view rest{end, host.end()};
  if (error != std::errc{} || address.port == 0 || !rest.starts_with('-') ||
      rest.find('.') != uid_length + 1) {
    return std::nullopt;
  }
  address.uid = rest.substr(1, uid_length);
  return address;
}

std::optional<PortAddress> port_address(const Request& request) {
  return parse_host(request.header("Host").value_or(""));
}

bool has_public_ports(const Context& context, const SandboxInfo& sandbox) {
  return context.has_public_ports && context.has_public_ports(sandbox);
}

bool has_token_header(const Access& access, const Request& request, std::string_view uid) {
  const auto opens = [&](std::string_view name) {
    const auto token = request.header(name);
    return token && (access.is_port_token(uid, *token) || access.is_sandbox_token(uid, *token));
  };
  return opens("X-Access-Token") || opens("E2B-Traffic-Access-Token");
}

/// Browsers count all sandboxes under one domain as one site, so SameSite does not stop the page
/// of one from using the cookie of another.
bool comes_from_elsewhere(const Request& request, std::string_view uid) {
  const auto origin = request.header("Origin");
  if (!origin) {
    return false;
  }
  const auto scheme_end = origin->find("://");
  const auto from = scheme_end == std::string_view::npos
                        ? std::nullopt
                        : parse_host(origin->substr(scheme_end + 3));
  const auto domain_of = [](std::string_view host) { return host.substr(host.find('.')); };
  return !from || from->uid != uid || domain_of(*origin) != domain_of(*request.header("Host"));
}

bool has_token_cookie(const Access& access, const Request& request, std::string_view uid) {
  const auto cookies = split_list(request.header("Cookie").value_or(""), ';');
  const auto start = fmt::format("{}=", port_cookie);
  return !comes_from_elsewhere(request, uid) &&
         std::any_of(cookies.begin(), cookies.end(), [&](std::string_view cookie) {
           return cookie.starts_with(start) &&
                  access.is_port_token(uid, cookie.substr(start.size()));
         });
}

/// Whether a browser is about to show the URL, where the page's scripts could read a token.
bool is_navigation(const Request& request) {
  return request.method == "GET" &&
         request.header("Accept").value_or("").find("text/html") != std::string_view::npos;
}

/// Moves the token from the URL into a cookie that scripts cannot read.
Response trade_for_cookie(const Context& context, const Request& request, std::string_view token) {
  auto location = fmt::format("//{}{}", *request.header("Host"), request.path());
  char separator = '?';
  const auto query = std::string_view{request.target}.substr(request.path().size() + 1);
  for (const auto field : split_list(query, '&')) {
    if (!percent_decode(field).starts_with(port_cookie)) {
      location += fmt::format("{}{}", std::exchange(separator, '&'), field);
    }
  }
  const auto cookie = fmt::format("{}={}; Path=/; HttpOnly; SameSite=Lax{}", port_cookie, token,
                                  context.secure ? "; Secure" : "");
  return {
      .status = 302,
      .headers = {{"Location", location}, {"Set-Cookie", cookie}, {"Cache-Control", "no-store"}}};
}

Task<Result<std::pair<Sandbox, SandboxInfo>>> find_by_uid(const Context& context, std::string uid) {
  HUTCH_AWAIT_LET(sandbox, context.runtime.find_async(uid));
  HUTCH_AWAIT_LET(info, sandbox.info_async());
  if (info.uid != uid || info.status == Status::destroyed) {
    co_return fail(Errc::not_found, "No such sandbox");
  }
  co_return std::pair{sandbox, std::move(info)};
}

Error explain_closed(const Error& error, std::uint16_t port) {
  if (error.code == Errc::not_found) {
    return fail(error.code, "The sandbox is running but port is not open: {}", port).value();
  }
  if (error.code == Errc::not_ready && !error.cause) {
    return caused_by(error.code, "The sandbox was not found running", error);
  }
  return error;
}

Reply serve_port(const Context& context, std::function<bool(const SandboxInfo&)> wakes,
                 Exchange& exchange) {
  exchange.route = "port";
  const auto& request = exchange.request;
  const auto address = *port_address(request);
  const auto in_url = request.query(port_cookie);
  const bool url_opens = in_url && context.access.is_port_token(address.uid, *in_url);
  if (url_opens && is_navigation(request)) {
    co_return trade_for_cookie(context, request, *in_url);
  }
  const bool has_token = url_opens || has_token_header(context.access, request, address.uid) ||
                         has_token_cookie(context.access, request, address.uid);

  const auto found = co_await find_by_uid(context, address.uid);
  if (!found && found.error().code == Errc::node_unavailable) {
    // This error's message names the cluster's nodes, which a request with no credential must not
    // see.
    co_return fail(Errc::node_unavailable, "The sandbox's node does not answer; try again");
  }
  if (!has_token && !(found && has_public_ports(context, found->second))) {
    exchange.refusal_status = 401;
    co_return fail(Errc::permission_denied,
                   "This port needs its sandbox's token. Open the URL that `hutch port NAME {}` "
                   "prints, or send the token as X-Access-Token",
                   address.port);
  }
  if (!found) {
    exchange.refusal_status = 502;
    co_return fail(Errc::not_found, "The sandbox was not found");
  }
  const CallOptions options{.stop = exchange.left(), .wake = !wakes || wakes(found->second)};
  auto connection = co_await found->first.connect_async(address.port, options);
  if (!connection && connection.error().code == Errc::files_lost) {
    // This error's message names a checkpoint, which a request with no credential must not see.
    co_return fail(Errc::files_lost,
                   "The sandbox's files were lost. Its ports stay closed until it is started, or a "
                   "command or a file call has reported the loss");
  }
  if (!connection) {
    exchange.refusal_status = 502;
    co_return Failure{explain_closed(connection.error(), address.port)};
  }
  co_return co_await relay(exchange, context.access, std::move(*connection), Headers{});
}

}  // namespace

std::string port_url(const Context& context, const SandboxInfo& sandbox, std::uint16_t port) {
  auto url = fmt::format("{}://{}-{}.{}/", context.secure ? "https" : "http", port, sandbox.uid,
                         context.domain);
  if (!has_public_ports(context, sandbox)) {
    url += fmt::format("?{}={}", port_cookie, context.access.port_token(sandbox.uid));
  }
  return url;
}

Site port_site(const Context& context, std::function<bool(const SandboxInfo&)> wakes) {
  return {.claims = [](const Request& request) { return port_address(request).has_value(); },
          .serve = [&context, wakes = std::move(wakes)](
                       Exchange& exchange) { return serve_port(context, wakes, exchange); }};
}

}  // namespace hutch::http
