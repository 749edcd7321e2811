#include <limits>

#include <hutch/frontends/e2b/codecs/query.hpp>
#include <hutch/frontends/e2b/envd/routes.hpp>
#include <hutch/frontends/e2b/envd/sandbox_access.hpp>
#include <hutch/frontends/http/ports.hpp>

namespace hutch::e2b {

Reply serve_port(Api api, Exchange& exchange) {
  exchange.route = "port";
  const auto& request = exchange.request;
  const auto uid = named_sandbox(request);
  if (!api.context.access.is_port_token(uid,
                                        request.header("E2B-Traffic-Access-Token").value_or(""))) {
    HUTCH_CO_TRY(authenticate(api, exchange));
  }
  HUTCH_CO_LET(port, parse_count(port_header, std::string{*request.header(port_header)}));
  if (*port == 0 || *port > std::numeric_limits<std::uint16_t>::max()) {
    co_return fail(Errc::invalid_argument, "`{}` must be from 1 to 65535", port_header);
  }
  HUTCH_AWAIT_LET(box, find_sandbox(api, uid));
  HUTCH_AWAIT_LET(status, box.status_async());
  CallOptions options{.stop = exchange.left(), .wake = status == Status::starting};
  if (!is_running(status)) {
    HUTCH_AWAIT_LET(info, box.info_async());
    options.wake = resumes_on_traffic(info);
    if (options.wake) {
      HUTCH_AWAIT(renew_timeout(api, box, info));
    }
  }
  auto connection = co_await box.connect_async(*port, options);
  if (!connection && connection.error().code == Errc::not_found) {
    exchange.refusal_status = 502;
    co_return fail(Errc::not_found, "The sandbox is running but port is not open: {}", *port);
  }
  HUTCH_CO_TRY(connection);
  // This answer comes from the API's origin, where a browser must neither run nor keep it.
  const http::Headers guards{{"Content-Security-Policy", "sandbox"},
                             {"X-Content-Type-Options", "nosniff"},
                             {"Cache-Control", "no-store"}};
  co_return co_await http::relay(exchange, api.context.access, *connection, guards);
}

}  // namespace hutch::e2b
