#pragma once

#include <string_view>

#include <hutch/frontends/http/exchange.hpp>

namespace hutch::http {

/// The bearer token, `X-API-Key` or `X-Access-Token`. Empty if there is none.
std::string_view credential_of(const Request& request);

/// Refuses a request, with 401, for its missing or wrong credential.
Failure unauthenticated(Exchange& exchange);

}  // namespace hutch::http
