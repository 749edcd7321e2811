#pragma once

#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <hutch/platform/posix/fd.hpp>

namespace hutch::test {

struct MockRequest {
  std::string method{};
  std::string target{};
  /// By lower-case name.
  std::map<std::string, std::string> headers{};
  std::string body{};
};

/// The connection that a request came on.
class MockPeer {
 public:
  explicit MockPeer(int socket) : socket_(socket) {}

  /// A whole reply. Each of `headers` ends in CRLF.
  void reply(int status, std::string_view body = {}, std::string_view headers = {}) const;

  /// Any bytes. False once the client has gone.
  bool send(std::string_view bytes) const;

  void hang_up() const;
  void wait_for_hang_up() const;

 private:
  int socket_;
};

/// An HTTP server for injecting faults, on loopback or a Unix socket, with a thread a connection.
class MockServer {
 public:
  using Handler = std::function<void(const MockRequest&, const MockPeer&)>;

  explicit MockServer(Handler handler, const std::string& unix_socket = {});
  ~MockServer();

  const std::string& url() const { return url_; }
  std::vector<MockRequest> requests() const;
  std::size_t connections() const;

 private:
  void accept_all();
  void serve(int socket);

  Handler handler_;
  Fd listener_;
  std::string url_ = "http://localhost";
  mutable std::mutex mutex_;
  std::vector<MockRequest> requests_;
  std::list<Fd> sockets_;
  std::list<std::jthread> threads_;
  std::jthread acceptor_;
};

}  // namespace hutch::test
