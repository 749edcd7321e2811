#include <hutch/frontends/http/credential.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::http {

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
