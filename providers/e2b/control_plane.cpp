#include <algorithm>
#include <charconv>
#include <condition_variable>
#include <mutex>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/e2b/control_plane.hpp>
#include <hutch/providers/e2b/wire/spelling.hpp>
#include <hutch/providers/services.hpp>

namespace hutch::e2b_client {
namespace {

using http_client::Reply;

constexpr int max_retries = 3;
constexpr int max_pages = 100;
constexpr Duration first_backoff{100};
constexpr unsigned max_retry_after_seconds = 60;
constexpr std::string_view api_prefix = "https://api.";

std::string or_variable(const std::string& given, const char* name) {
  return given.empty() ? environment_variable(name) : given;
}

std::string without_final_slash(const std::string& url) {
  return std::string{trim_end(url, "/")};
}

bool is_host_text(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           punctuation.find(letter) != std::string_view::npos;
  });
}

bool is_worth_retrying(const Result<Reply>& reply) {
  if (!reply) {
    return reply.error().code == Errc::node_unavailable;
  }
  if (const auto advice = reply->header("should-retry"); !advice.empty()) {
    return !reply->ok() && advice == "true";
  }
  return reply->status == 429 || (reply->status >= 502 && reply->status <= 504);
}

Duration backoff(const Result<Reply>& reply, int attempt) {
  const auto advice = reply ? reply->header("retry-after") : std::string_view{};
  unsigned seconds = 0;
  if (std::from_chars(advice.data(), advice.data() + advice.size(), seconds).ec == std::errc{}) {
    return std::chrono::seconds{std::min(seconds, max_retry_after_seconds)};
  }
  return first_backoff * (1 << attempt);
}

void sleep_unless_stopped(Duration delay, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, delay, [] { return false; });
}

/// Keys and values are escaped, then written as a form, which is escaped as a whole.
std::string metadata_filter(const Metadata& metadata) {
  std::string form;
  for (const auto& [key, value] : metadata) {
    form += (form.empty() ? "" : "&") + percent_encode(percent_encode(key)) + "=" +
            percent_encode(percent_encode(value));
  }
  return percent_encode(form);
}

std::string sandbox_path(const std::string& id, std::string_view action = {}) {
  return fmt::format("/sandboxes/{}{}", percent_encode(id), action);
}

Result<Reply> successful(Result<Reply> reply) {
  if (reply && !reply->ok()) {
    return Failure{error_in(*reply)};
  }
  return reply;
}

/// Whether the server does not know the route, as opposed to the template or sandbox named in it.
bool lacks_route(const Result<Reply>& reply) {
  if (!reply || reply->ok()) {
    return false;
  }
  const auto says = [words = to_lower(reply->body)](std::string_view part) {
    return words.find(part) != std::string::npos;
  };
  // E2B's servers check each request against their OpenAPI document, and some answer with 400.
  const bool fails_that_check = says("no matching operation") || says("method not allowed");
  const bool names_a_thing = (says("template") || says("sandbox")) && !says("/v2/");
  return reply->status == 405 || (reply->status == 400 && fails_that_check) ||
         (reply->status == 404 && (fails_that_check || !names_a_thing));
}

Failure malformed(std::string_view what) {
  return fail(Errc::internal, "The server did not answer with {}; is it E2B-compatible?", what);
}

}  // namespace

Result<ControlPlane> ControlPlane::configure(Services& services, const E2bOptions& options) {
  ControlPlane plane;
  plane.client_ = &services.shared<http_client::Client>();
  plane.url_ = without_final_slash(or_variable(options.url, "E2B_API_URL"));
  if (const auto domain = or_variable({}, "E2B_DOMAIN"); plane.url_.empty() && !domain.empty()) {
    plane.url_ = std::string{api_prefix} + domain;
  }
  // The environment's second URL belongs to the environment's server, not to one named in code.
  plane.sandbox_url_ =
      without_final_slash(options.url.empty() ? or_variable(options.sandbox_url, "E2B_SANDBOX_URL")
                                              : options.sandbox_url);
  plane.key_ = or_variable(options.api_key, "E2B_API_KEY");
  if (!plane.url_.starts_with("http://") && !plane.url_.starts_with("https://")) {
    return fail(Errc::invalid_config,
                "The e2b provider needs a server: set its `url`, or E2B_API_URL, to an http:// or "
                "https:// address");
  }
  if (plane.key_.empty()) {
    return fail(Errc::invalid_config,
                "The e2b provider needs a key: set `api_key`, a profile's `key_file`, or "
                "E2B_API_KEY");
  }
  return plane;
}

http_client::Request ControlPlane::request(std::string method, const std::string& target,
                                           std::string body) const {
  return {.method = std::move(method),
          .url = url_ + target,
          .headers = {{"X-API-Key", key_}, {"Content-Type", "application/json"}},
          .body = std::move(body)};
}

Result<Reply> ControlPlane::fetch(const http_client::Request& request, Stop stop) const {
  auto reply = client_->fetch(request, stop);
  for (int attempt = 0; attempt < max_retries && is_worth_retrying(reply); ++attempt) {
    sleep_unless_stopped(backoff(reply, attempt), stop);
    reply = client_->fetch(request, stop);
  }
  return reply;
}

Result<Reply> ControlPlane::call(const http_client::Request& request, Stop stop) const {
  return successful(fetch(request, stop));
}

Result<SandboxAddress> ControlPlane::address_in(const Result<Reply>& reply) const {
  HUTCH_TRY(successful(reply));
  const auto handle = JsonReader::parse(reply->body);
  if (!handle || !is_host_text(handle->text("sandboxID"), "-_")) {
    return malformed("a sandbox");
  }
  SandboxAddress address{.id = handle->text("sandboxID"),
                         .url = sandbox_url_.empty() ? url_ : sandbox_url_,
                         .token = handle->text("envdAccessToken")};
  if (sandbox_url_.empty() && url_.starts_with(api_prefix)) {
    const auto domain = handle->text("domain");
    address.url =
        fmt::format("https://{}-{}.{}", e2b::envd_port, address.id,
                    is_host_text(domain, "-.:") ? domain : url_.substr(api_prefix.size()));
  }
  return address;
}

Result<std::optional<std::string>> ControlPlane::find(const Metadata& metadata, Stop stop) const {
  const auto query = "/v2/sandboxes?state=running,paused&metadata=" + metadata_filter(metadata);
  std::string from;
  for (int page = 0; page < max_pages; ++page) {
    HUTCH_LET(reply, call(request("GET", query + from), stop));
    const auto list = JsonReader::parse_array(reply.body);
    for (const auto& sandbox : list ? list->objects("items") : std::vector<JsonReader>{}) {
      // A server that ignored the filter must not hand over somebody else's sandbox.
      const auto has = sandbox.text_map("metadata");
      if (std::includes(has.begin(), has.end(), metadata.begin(), metadata.end()) &&
          sandbox.is_set("sandboxID")) {
        return sandbox.text("sandboxID");
      }
    }
    if (!list || !list->check()) {
      return malformed("a list of sandboxes");
    }
    if (reply.header("x-next-token").empty()) {
      return std::nullopt;
    }
    from = "&nextToken=" + percent_encode(reply.header("x-next-token"));
  }
  return fail(Errc::resource_exhausted, "The server's list goes on past {} pages", max_pages);
}

Result<SandboxAddress> ControlPlane::create(const NewSandbox& sandbox, Stop stop) const {
  HUTCH_LET(body, create_body(sandbox));
  auto create = request("POST", "/v2/sandboxes", body);
  create.headers.emplace_back("Idempotency-Key", make_uid());
  const auto reply = fetch(create, stop);
  return lacks_route(reply) ? create_on_older_route(sandbox, body, stop) : address_in(reply);
}

// This route knows no idempotency key. So before each retry the sandbox is looked for, in case the
// last attempt made it and only the reply was lost.
Result<SandboxAddress> ControlPlane::create_on_older_route(const NewSandbox& sandbox,
                                                           const std::string& body,
                                                           Stop stop) const {
  const auto create = request("POST", "/sandboxes", body);
  auto reply = client_->fetch(create, stop);
  for (int attempt = 0; attempt < max_retries && is_worth_retrying(reply); ++attempt) {
    sleep_unless_stopped(backoff(reply, attempt), stop);
    HUTCH_LET(made, find(sandbox.metadata, stop));
    if (made) {
      return connect(*made, sandbox.lease, stop);
    }
    reply = client_->fetch(create, stop);
  }
  return address_in(reply);
}

Result<SandboxAddress> ControlPlane::connect(const std::string& id, std::chrono::seconds lease,
                                             Stop stop) const {
  const auto path = sandbox_path(id, "/connect");
  const auto reply = fetch(request("POST", "/v2" + path, lease_body(lease)), stop);
  return address_in(lacks_route(reply) ? fetch(request("POST", path, lease_body(lease)), stop)
                                       : reply);
}

Result<bool> ControlPlane::pause(const std::string& id, bool keep_processes, Stop stop) const {
  const auto body = fmt::format(R"({{"memory":{}}})", keep_processes);
  auto reply = call(request("POST", sandbox_path(id, "/pause"), body), stop);
  if (!reply && reply.error().code != Errc::already_exists) {
    return Failure{std::move(reply.error())};
  }
  return reply.has_value();
}

Result<void> ControlPlane::destroy(const std::string& id, Stop stop) const {
  HUTCH_TRY(call(request("DELETE", sandbox_path(id)), stop));
  return {};
}

Result<void> ControlPlane::set_network(const std::string& id, const Network& network,
                                       Stop stop) const {
  HUTCH_LET(body, network_body(network));
  HUTCH_TRY(call(request("PUT", sandbox_path(id, "/network"), std::move(body)), stop));
  return {};
}

Result<bool> ControlPlane::is_hutch(Stop stop) const {
  const auto reply = fetch(request("GET", "/v1/openapi.json"), stop);
  if (!reply || is_worth_retrying(reply)) {
    // A server that did not answer may be Hutch's, where a name without its port opens every port.
    return successful(reply).map([](const Reply&) { return false; });
  }
  const auto document = JsonReader::parse(reply->body);
  return reply->ok() && document && document->object("info").text("title") == "Hutch";
}

void ControlPlane::renew(const std::string& id, std::chrono::seconds lease, Done<void> done) const {
  auto renewal = request("POST", sandbox_path(id, "/timeout"), lease_body(lease));
  renewal.timeout = lease;
  client_->send(std::move(renewal), [done = std::move(done)](const Result<Reply>& reply) {
    done(reply.and_then([](const Reply& answer) {
      return answer.ok() ? Result<void>{} : Failure{error_in(answer)};
    }));
  });
}

}  // namespace hutch::e2b_client
