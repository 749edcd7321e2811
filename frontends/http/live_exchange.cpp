#include <hutch/frontends/http/live_exchange.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::http {
namespace {

using Arrival = Connection::Arrival;

/// An unread body is skipped, to keep the connection, only if it is this short and this prompt.
constexpr std::size_t max_skipped_bytes = std::size_t{64} << 10;
constexpr Duration max_skip_wait = std::chrono::seconds{1};

Duration time_until(Deadline deadline) {
  return std::chrono::ceil<Duration>(deadline - Deadline::clock::now());
}

Failure client_left() {
  return fail(Errc::cancelled, "The client has disconnected");
}

}  // namespace

LiveExchange::LiveExchange(Connection& connection, const ServerLimits& limits)
    : connection_(connection),
      limits_(limits),
      parser_(Parser::make(Parser::Kind::request, limits.header_bytes)) {}

Failure LiveExchange::refuse(int status, Failure failure) {
  refusal_status = status;
  reusable_ = false;
  return failure;
}

Task<Result<bool>> LiveExchange::read_head(Duration patience) {
  if (connection_.inbox().empty()) {
    if (const auto arrival = co_await connection_.receive(patience); arrival != Arrival::data) {
      co_return false;
    }
  }
  const auto deadline = deadline_after(limits_.header_time);
  while (true) {
    if (auto fed = parser_->feed(connection_.inbox()); !fed) {
      const bool too_long = fed.error().code == Errc::resource_exhausted;
      co_return refuse(too_long ? 431 : 400, Failure{fed.error()});
    }
    if (parsed_.has_head) {
      break;
    }
    const auto arrival = co_await connection_.receive(time_until(deadline));
    if (arrival == Arrival::end) {
      co_return false;
    }
    if (arrival == Arrival::too_late) {
      co_return refuse(408, fail(Errc::timeout, "The request's headers took over {} ms",
                                 limits_.header_time.count()));
    }
  }
  request.method = std::move(parsed_.method);
  request.target = std::move(parsed_.target);
  request.headers = std::move(parsed_.headers);
  reusable_ = parsed_.keep_alive && !parsed_.http_1_0;
  owes_continue_ = equals_ignoring_case(request.header("Expect").value_or(""), "100-continue");
  if (!request.target.starts_with('/')) {
    co_return refuse(400, fail(Errc::invalid_argument, "The request's target must be a path"));
  }
  co_return true;
}

Task<Result<std::string>> LiveExchange::read(bool patient) {
  if (status_ == switching_protocols) {
    co_return co_await read_raw();
  }
  if (!begun() && std::exchange(owes_continue_, false)) {
    connection_.outbox() += "HTTP/1.1 100 Continue\r\n\r\n";
  }
  const auto limit = patient ? std::nullopt : std::optional{limits_.body_stall_time};
  while (true) {
    if (auto fed = parser_->feed(connection_.inbox()); !fed) {
      co_return refuse(400, Failure{fed.error()});
    }
    if (!parsed_.body.empty() || parsed_.complete) {
      co_return std::exchange(parsed_.body, {});
    }
    const auto arrival = co_await connection_.receive(limit);
    if (arrival == Arrival::end) {
      co_return refuse(400, fail(Errc::invalid_argument, "The request's body was cut short"));
    }
    if (arrival == Arrival::too_late) {
      co_return refuse(408, fail(Errc::timeout, "The request's body stalled for {} ms",
                                 limits_.body_stall_time.count()));
    }
  }
}

Task<Result<std::string>> LiveExchange::read_raw() {
  if (connection_.inbox().empty()) {
    auto arrival = connection_.receive(std::nullopt);
    co_await arrival;
  }
  co_return std::exchange(connection_.inbox(), {});
}

Task<Result<std::string>> LiveExchange::read_all(std::size_t limit) {
  std::string body;
  while (parsed_.length.value_or(body.size()) <= limit) {
    HUTCH_AWAIT_LET(piece, read(false));
    if (piece.empty()) {
      co_return body;
    }
    body += piece;
  }
  co_return refuse(413, fail(Errc::resource_exhausted,
                             "The request's body is over the limit of {} bytes", limit));
}

void LiveExchange::begin(int status, Headers headers, std::optional<std::uint64_t> length) {
  status_ = status;
  const bool may_have_body = status >= 200 && status != 204 && status != 304;
  if (status == switching_protocols || (may_have_body && !length && parsed_.http_1_0)) {
    framing_ = Framing::until_close;
    reusable_ = false;
  } else if (may_have_body && length) {
    framing_ = Framing::length;
    headers.emplace_back("Content-Length", std::to_string(*length));
  } else if (may_have_body) {
    framing_ = Framing::chunks;
    headers.emplace_back("Transfer-Encoding", "chunked");
  }
  if (request.method == "HEAD") {
    framing_ = Framing::no_body;
  }
  bytes_owed_ = framing_ == Framing::length ? *length : 0;
  if (!parsed_.complete && (status >= 400 || owes_continue_)) {
    reusable_ = false;
  }
  if (!reusable_ && status != switching_protocols) {
    headers.emplace_back("Connection", "close");
  }
  connection_.outbox() += fmt::format("HTTP/1.1 {} {}\r\n{}\r\n", status, reason_phrase(status),
                                      format_headers(headers));
  last_sent_ = Deadline::clock::now();
}

void LiveExchange::send(std::string_view data) {
  last_sent_ = Deadline::clock::now();
  if (data.empty() || framing_ == Framing::no_body) {
    return;
  }
  if (framing_ == Framing::chunks) {
    append_chunk(connection_.outbox(), data);
    return;
  }
  if (framing_ == Framing::length) {
    data = data.substr(0, bytes_owed_);
    bytes_owed_ -= data.size();
  }
  connection_.outbox() += data;
}

Task<Result<void>> LiveExchange::write(Bytes data) {
  send(data.view());
  const bool connected = co_await connection_.make_room();
  co_return connected ? Result<void>{} : client_left();
}

void LiveExchange::keep_alive(Duration interval, std::string filler) {
  filler_ = fill_silences(std::max(interval, Duration{1}), std::move(filler));
}

Task<> LiveExchange::fill_silences(Duration interval, std::string filler) {
  for (bool connected = true; connected;) {
    const auto seen = last_sent_;
    co_await sleep(begun() ? time_until(seen + interval) : interval);
    if (begun() && last_sent_ == seen) {
      send(filler);
    }
    connected = co_await connection_.make_room();
  }
}

void LiveExchange::finish(Response response) {
  filler_ = {};
  if (!begun()) {
    begin(response.status, std::move(response.headers), response.body.size());
    send(response.body);
  } else if (framing_ == Framing::chunks) {
    connection_.outbox() += last_chunk;
  }
  finished_ = bytes_owed_ == 0;
}

Task<bool> LiveExchange::can_go_on() {
  filler_ = {};
  if (!finished_ || !reusable_) {
    co_return false;
  }
  const auto deadline = deadline_after(max_skip_wait);
  while (parser_->feed(connection_.inbox()) && !parsed_.complete &&
         parsed_.body.size() < max_skipped_bytes) {
    const auto arrival = co_await connection_.receive(time_until(deadline));
    if (arrival != Arrival::data) {
      break;
    }
  }
  const bool connected = co_await connection_.make_room();
  co_return connected&& parsed_.complete;
}

}  // namespace hutch::http
