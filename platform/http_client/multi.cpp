#include <fcntl.h>
#include <sys/epoll.h>

#include <utility>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/http_client/multi.hpp>
#include <hutch/platform/http_client/transfer.hpp>

namespace hutch::http_client {
namespace {

constexpr long max_idle_connections = 64;

int to_curl_events(std::uint32_t events) {
  return ((events & (EPOLLIN | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
         ((events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0) |
         ((events & EPOLLERR) != 0 ? CURL_CSELECT_ERR : 0);
}

std::uint32_t to_epoll_events(int what) {
  return ((what & CURL_POLL_IN) != 0 ? std::uint32_t{EPOLLIN} : 0) |
         ((what & CURL_POLL_OUT) != 0 ? std::uint32_t{EPOLLOUT} : 0);
}

}  // namespace

Multi::Multi(Reactor& reactor) : reactor_(reactor) {
  static const bool initialized = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
  multi_ = initialized ? curl_multi_init() : nullptr;
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, &Multi::on_socket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, &Multi::on_timer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, max_idle_connections);
}

bool Multi::post(Reactor::Task task) {
  const std::scoped_lock lock{mutex_};
  if (open_) {
    reactor_.post(std::move(task));
  }
  return open_;
}

void Multi::shut_down() {
  const std::scoped_lock lock{mutex_};
  open_ = false;
  reactor_.post([self = shared_from_this()] { self->release(); });
}

void Multi::release() {
  while (!transfers_.empty()) {
    const auto transfer = transfers_.begin()->second;
    end(transfer, fail(Errc::cancelled, "The runtime is shutting down"));
  }
  curl_multi_cleanup(std::exchange(multi_, nullptr));
  timer_.reset();
  sockets_.clear();
}

void Multi::add(const std::shared_ptr<Transfer>& transfer) {
  if (auto prepared = transfer->prepare(); !prepared) {
    transfer->ended(std::move(prepared));
    return;
  }
  curl_easy_setopt(transfer->handle(), CURLOPT_SOCKOPTFUNCTION, &Multi::on_open);
  curl_easy_setopt(transfer->handle(), CURLOPT_SOCKOPTDATA, this);
  if (const auto code = curl_multi_add_handle(multi_, transfer->handle()); code != CURLM_OK) {
    transfer->ended(fail(Errc::internal, "Cannot begin a request: {}", curl_multi_strerror(code)));
    return;
  }
  transfers_.emplace(transfer->handle(), transfer);
  drive(CURL_SOCKET_TIMEOUT, 0);
}

void Multi::end(const std::shared_ptr<Transfer>& transfer, Result<void> outcome) {
  if (transfers_.erase(transfer->handle()) != 0) {
    curl_multi_remove_handle(multi_, transfer->handle());
  }
  transfer->ended(std::move(outcome));
}

void Multi::settle_later(std::shared_ptr<Transfer> transfer) {
  if (unsettled_.empty() || unsettled_.back() != transfer) {
    unsettled_.push_back(std::move(transfer));
  }
}

void Multi::drive(curl_socket_t socket, int events) {
  int count = 0;
  curl_multi_socket_action(multi_, socket, events, &count);
  while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
    const auto transfer = transfers_.at(message->easy_handle);
    end(transfer, transfer->outcome_of(message->data.result));
  }
  for (const auto& transfer : std::exchange(unsettled_, {})) {
    transfer->settle();
  }
}

int Multi::on_socket(CURL* /*easy*/, curl_socket_t socket, int what, void* self, void* /*data*/) {
  return static_cast<Multi*>(self)->watch(socket, what);
}

// The socket for a host's next address may get the number of the one that failed, and libcurl then
// takes it for watched already.
int Multi::on_open(void* self, curl_socket_t socket, curlsocktype /*type*/) {
  auto* multi = static_cast<Multi*>(self);
  const auto failed = multi->sockets_.extract(socket);
  return !failed || multi->watch(socket, failed.mapped().what) == 0 ? CURL_SOCKOPT_OK
                                                                    : CURL_SOCKOPT_ERROR;
}

int Multi::watch(curl_socket_t socket, int what) {
  if (what == CURL_POLL_REMOVE || what == CURL_POLL_NONE) {
    sockets_.erase(socket);
  } else if (const auto found = sockets_.find(socket); found != sockets_.end()) {
    found->second.watch.modify(to_epoll_events(what));
    found->second.what = what;
  } else {
    Fd copy{::fcntl(socket, F_DUPFD_CLOEXEC, 0)};
    auto added =
        reactor_.watch(copy.get(), to_epoll_events(what),
                       [this, socket](std::uint32_t got) { drive(socket, to_curl_events(got)); });
    if (!added) {
      return -1;
    }
    sockets_.emplace(socket, Socket{std::move(copy), std::move(*added), what});
  }
  return 0;
}

int Multi::on_timer(CURLM* /*multi*/, long milliseconds, void* self) {
  auto* multi = static_cast<Multi*>(self);
  if (milliseconds < 0) {
    multi->timer_.reset();
  } else {
    multi->timer_ = multi->reactor_.after(Duration{milliseconds},
                                          [multi] { multi->drive(CURL_SOCKET_TIMEOUT, 0); });
  }
  return 0;
}

}  // namespace hutch::http_client
