#include <hutch/frontends/http/connection.hpp>

namespace hutch::http {
namespace {

constexpr std::size_t buffered_bytes = std::size_t{256} << 10;
constexpr Duration linger_time = std::chrono::seconds{5};

}  // namespace

Connection::Connection(std::shared_ptr<Socket> socket, Duration reply_stall_time)
    : socket_(std::move(socket)), reply_stall_time_(reply_stall_time) {}

Task<> Connection::read_all_along() {
  while (!ended_) {
    if (inbox_.size() >= buffered_bytes) {
      co_await wanted_.wait();
      continue;
    }
    const std::string_view bytes = co_await socket_->read();
    inbox_ += bytes;
    ended_ = bytes.empty();
    arrivals_ += ended_ ? 0 : 1;
    arrived_.notify();
  }
  left_.request_stop();
}

Task<> Connection::write_all_along() {
  while (!broken_) {
    if (outbox_.empty()) {
      co_await queued_.wait();
      continue;
    }
    const Timer stalled{reply_stall_time_, [this] { socket_->close(); }};
    writing_ = true;
    auto written = socket_->write(std::exchange(outbox_, {}));
    sent_.notify();
    broken_ = !co_await written;
    writing_ = false;
    sent_.notify();
  }
  left_.request_stop();
}

Task<Connection::Arrival> Connection::receive(std::optional<Duration> limit) {
  wanted_.notify();
  bool late = false;
  Timer timer;
  if (limit) {
    timer = Timer{*limit, [&] {
                    late = true;
                    arrived_.notify();
                  }};
  }
  const auto before = arrivals_;
  while (arrivals_ == before && !ended_ && !late) {
    co_await arrived_.wait();
  }
  if (arrivals_ != before) {
    co_return Arrival::data;
  }
  co_return ended_ ? Arrival::end : Arrival::too_late;
}

std::string& Connection::outbox() {
  if (broken_) {
    outbox_.clear();
  }
  queued_.notify();
  return outbox_;
}

Task<bool> Connection::make_room() {
  // Reading goes on even if the caller that emptied the inbox never calls `receive` again, because
  // only a read notices that the client has left.
  wanted_.notify();
  while (!broken_ && outbox_.size() >= buffered_bytes) {
    co_await sent_.wait();
  }
  co_return !broken_;
}

Task<> Connection::wind_down() {
  while (!broken_ && (writing_ || !outbox_.empty())) {
    co_await sent_.wait();
  }
  socket_->end_writing();
  const Timer enough{linger_time, [this] { socket_->close(); }};
  while (!ended_) {
    inbox_.clear();
    co_await receive(linger_time);
  }
}

}  // namespace hutch::http
