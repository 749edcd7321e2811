#include <pthread.h>

#include <algorithm>
#include <map>
#include <thread>

#include <hutch/frontends/http/live_exchange.hpp>
#include <hutch/frontends/http/server.hpp>
#include <hutch/frontends/http/transport.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/signal_block.hpp>

namespace hutch::http {
namespace {

/// At most this many clients over the connection limit are being sent a 503 at a time. Further ones
/// are just closed.
constexpr std::size_t max_refused_connections = 256;

Response word_refusal(const Site* site, const Exchange& exchange, const Error& error) {
  const int status = exchange.refusal_status.value_or(status_of(error));
  auto response = site != nullptr && site->refuse
                      ? site->refuse(error, status)
                      : Response{status,
                                 {{"Content-Type", "text/plain; charset=utf-8"},
                                  {"X-Content-Type-Options", "nosniff"}},
                                 error.message + "\n"};
  const auto& extra = exchange.refusal_headers;
  response.headers.insert(response.headers.end(), extra.begin(), extra.end());
  return response;
}

Reply serve_guarded(const Site* site, Exchange& exchange) {
  if (site == nullptr) {
    co_return fail(Errc::not_found, "No such route");
  }
  try {
    co_return co_await site->serve(exchange);
  } catch (...) {
    co_return exception_failure("The request's handler");
  }
}

class LiveServer final : public Server {
 public:
  LiveServer(ServerOptions options, std::unique_ptr<Transport> transport)
      : options_(std::move(options)), transport_(std::move(transport)) {}

  ~LiveServer() override {
    transport_->stop();
    if (thread_.joinable()) {
      thread_.join();
    }
  }

  std::uint16_t port() const override { return transport_->port(); }

  void start(std::vector<Site> sites) override {
    sites_ = std::move(sites);
    const SignalBlock block;
    thread_ = std::thread{[this] {
      pthread_setname_np(pthread_self(), "hutch-http");
      transport_->run([this](std::shared_ptr<Socket> socket) { accept_client(std::move(socket)); });
      clients_.clear();
      sites_.clear();
    }};
  }

 private:
  void accept_client(std::shared_ptr<Socket> socket) {
    if (clients_.size() < options_.limits.connections + max_refused_connections) {
      const auto id = next_client_++;
      clients_.emplace(id, attend(id, std::move(socket)));
    }
  }

  Task<> attend(std::uint64_t id, std::shared_ptr<Socket> socket) {
    Connection connection{std::move(socket), options_.limits.reply_stall_time};
    if (open_ < options_.limits.connections) {
      count_open(open_ + 1);
      co_await converse(connection);
      count_open(open_ - 1);
    } else {
      co_await turn_away(connection);
    }
    co_await connection.wind_down();
    loop_executor()([this, id] { clients_.erase(id); });
  }

  void count_open(std::size_t open) {
    open_ = open;
    if (options_.on_connections) {
      options_.on_connections(open);
    }
  }

  Task<> converse(Connection& connection) {
    auto patience = options_.limits.header_time;
    for (bool again = true; again; patience = options_.limits.idle_time) {
      LiveExchange exchange{connection, options_.limits};
      const auto asked = co_await exchange.read_head(patience);
      if (!asked) {
        conclude(exchange, last_site(), Failure{asked.error()}, Deadline::clock::now());
      } else if (*asked) {
        co_await answer(exchange);
      }
      again = co_await exchange.can_go_on();
    }
  }

  Task<> turn_away(Connection& connection) {
    LiveExchange exchange{connection, options_.limits};
    const auto asked = co_await exchange.read_head(std::chrono::seconds{1});
    if (asked.value_or(true)) {
      exchange.refusal_status = 503;
      exchange.refusal_headers = {{"Connection", "close"}, {"Retry-After", "1"}};
      conclude(exchange, last_site(),
               fail(Errc::resource_exhausted, "The server is at its limit of {} connections",
                    options_.limits.connections),
               Deadline::clock::now());
    }
  }

  Task<> answer(LiveExchange& exchange) {
    const auto began = Deadline::clock::now();
    const auto found = std::find_if(sites_.begin(), sites_.end(), [&](const Site& site) {
      return !site.claims || site.claims(exchange.request);
    });
    const Site* site = found == sites_.end() ? nullptr : &*found;
    auto reply = co_await serve_guarded(site, exchange);
    conclude(exchange, site, std::move(reply), began);
  }

  void conclude(LiveExchange& exchange, const Site* site, Result<Response> reply,
                Deadline began) const {
    if (reply) {
      exchange.finish(std::move(*reply));
    } else if (!exchange.begun()) {
      exchange.finish(word_refusal(site, exchange, reply.error()));
    }
    if (options_.on_request) {
      const auto took = Deadline::clock::now() - began;
      options_.on_request({.method = exchange.request.method,
                           .route = exchange.route,
                           .status = exchange.status(),
                           .duration = std::chrono::ceil<std::chrono::microseconds>(took),
                           .error = reply ? nullptr : &reply.error()});
    }
  }

  /// The site that formats the error when the input cannot be parsed as a request.
  const Site* last_site() const { return sites_.empty() ? nullptr : &sites_.back(); }

  ServerOptions options_;
  std::unique_ptr<Transport> transport_;
  std::vector<Site> sites_;
  std::map<std::uint64_t, Task<>> clients_;
  std::uint64_t next_client_ = 0;
  std::size_t open_ = 0;
  std::thread thread_;
};

}  // namespace

Result<std::unique_ptr<Server>> Server::listen(ServerOptions options) {
  HUTCH_LET(transport, Transport::listen(options));
  return std::make_unique<LiveServer>(std::move(options), std::move(transport));
}

}  // namespace hutch::http
