#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <curl/curl.h>

#include <hutch/platform/posix/fd.hpp>
#include <hutch/platform/posix/reactor.hpp>

namespace hutch::http_client {

class Transfer;

/// Drives libcurl's multi interface from the reactor. But for `post` and `shut_down`, its members
/// are for the reactor's thread alone.
class Multi : public std::enable_shared_from_this<Multi> {
 public:
  explicit Multi(Reactor& reactor);
  Multi(const Multi&) = delete;
  Multi& operator=(const Multi&) = delete;

  /// Runs `task` on the reactor. False after `shut_down`, when the reactor may be gone.
  bool post(Reactor::Task task);
  void shut_down();

  void add(const std::shared_ptr<Transfer>& transfer);
  void end(const std::shared_ptr<Transfer>& transfer, Result<void> outcome);

  /// Has the transfer answer its callers once libcurl, which is not re-entrant, has returned.
  void settle_later(std::shared_ptr<Transfer> transfer);

 private:
  /// libcurl 7.88 closes a socket that is still connecting without a word, and its number can be
  /// another's before the watch is ended. So what the reactor watches is a copy.
  struct Socket {
    Fd copy;
    Reactor::Watch watch;
    int what = CURL_POLL_NONE;
  };

  static int on_socket(CURL* easy, curl_socket_t socket, int what, void* self, void* data);
  static int on_open(void* self, curl_socket_t socket, curlsocktype type);
  static int on_timer(CURLM* multi, long milliseconds, void* self);

  int watch(curl_socket_t socket, int what);
  void drive(curl_socket_t socket, int events);
  void release();

  Reactor& reactor_;
  std::mutex mutex_;
  bool open_ = true;

  CURLM* multi_ = nullptr;
  Reactor::Timer timer_;
  std::map<curl_socket_t, Socket> sockets_;
  std::map<CURL*, std::shared_ptr<Transfer>> transfers_;
  std::vector<std::shared_ptr<Transfer>> unsettled_;
};

}  // namespace hutch::http_client
