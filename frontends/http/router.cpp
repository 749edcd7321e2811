#include <algorithm>

#include <hutch/frontends/http/router.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::http {
namespace {

using Parameters = decltype(Request::parameters);

/// Takes `/segment` off the front of a path, and returns the segment.
std::string_view take_segment(std::string_view& path) {
  const auto segment = path.substr(1, path.find('/', 1) - 1);
  path.remove_prefix(segment.size() + 1);
  return segment;
}

std::optional<Parameters> match_path(std::string_view pattern, std::string_view path) {
  Parameters parameters;
  while (pattern.starts_with('/') && path.starts_with('/')) {
    const auto wanted = take_segment(pattern);
    const auto given = take_segment(path);
    if (wanted.starts_with('{') && !given.empty()) {
      parameters.emplace(wanted.substr(1, wanted.size() - 2), percent_decode(given));
    } else if (wanted != given) {
      return std::nullopt;
    }
  }
  if (!pattern.empty() || !path.empty()) {
    return std::nullopt;
  }
  return parameters;
}

Reply refuse(Error error) {
  co_return Failure{std::move(error)};
}

}  // namespace

void Router::add(std::string method, std::string pattern, Handler handler) {
  routes_.push_back({std::move(method), std::move(pattern), std::move(handler)});
}

bool Router::knows(const Request& request) const {
  return std::any_of(routes_.begin(), routes_.end(), [&](const Route& route) {
    return match_path(route.pattern, request.path()).has_value();
  });
}

const Router::Route* Router::match(Exchange& exchange) const {
  for (const auto& route : routes_) {
    if (route.method != exchange.request.method) {
      continue;
    }
    if (auto parameters = match_path(route.pattern, exchange.request.path())) {
      exchange.request.parameters = std::move(*parameters);
      exchange.route = route.pattern;
      return &route;
    }
  }
  return nullptr;
}

Reply Router::serve(Exchange& exchange) const {
  if (const auto* route = match(exchange)) {
    return route->handler(exchange);
  }
  const auto& request = exchange.request;
  std::string methods;
  for (const auto& route : routes_) {
    if (match_path(route.pattern, request.path())) {
      methods += (methods.empty() ? "" : ", ") + route.method;
    }
  }
  if (methods.empty()) {
    return refuse(fail(Errc::not_found, "No such route: {}", request.path()).value());
  }
  exchange.refusal_status = 405;
  exchange.refusal_headers.emplace_back("Allow", methods);
  return refuse(fail(Errc::invalid_argument, "This route takes {}", methods).value());
}

std::string_view credential_of(const Request& request) {
  constexpr std::string_view scheme = "Bearer ";
  const auto authorization = request.header("Authorization").value_or("");
  if (equals_ignoring_case(authorization.substr(0, scheme.size()), scheme)) {
    return authorization.substr(scheme.size());
  }
  return request.header("X-API-Key").value_or(request.header("X-Access-Token").value_or(""));
}

Failure unauthenticated(Exchange& exchange) {
  exchange.refusal_status = 401;
  exchange.refusal_headers.emplace_back("WWW-Authenticate", "Bearer");
  return fail(Errc::permission_denied,
              "{}. Send the server's API key as 'Authorization: Bearer KEY'",
              credential_of(exchange.request).empty() ? "The request has no credential"
                                                      : "The credential is wrong");
}

}  // namespace hutch::http
