#include "mock_server.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <optional>
#include <system_error>

#include <fmt/core.h>

namespace hutch::test {
namespace {

void check(bool succeeded) {
  if (!succeeded) {
    throw std::system_error{errno, std::generic_category(), "Cannot set up the mock server"};
  }
}

template <class Address>
Fd listen_on(int family, Address& address) {
  Fd listener{::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  check(::bind(listener.get(), generic, size) == 0);
  check(::listen(listener.get(), SOMAXCONN) == 0);
  check(::getsockname(listener.get(), generic, &size) == 0);
  return listener;
}

class RequestReader {
 public:
  explicit RequestReader(int socket) : socket_(socket) {}

  std::optional<MockRequest> next() {
    const auto first = line();
    const auto space = first.find(' ');
    MockRequest request{.method = first.substr(0, space),
                        .target = first.substr(space + 1, first.rfind(' ') - space - 1)};
    for (auto header = line(); !header.empty(); header = line()) {
      const auto colon = header.find(':');
      auto name = header.substr(0, colon);
      std::transform(name.begin(), name.end(), name.begin(), ::tolower);
      request.headers[name] = header.substr(std::min(colon + 2, header.size()));
    }
    if (request.headers.contains("content-length")) {
      request.body = take(std::stoul(request.headers["content-length"]));
    } else if (request.headers.contains("transfer-encoding")) {
      for (std::size_t size = 1; size != 0; line()) {
        size = std::stoul("0" + line(), nullptr, 16);
        request.body += take(size);
      }
    }
    return open_ ? std::optional{std::move(request)} : std::nullopt;
  }

 private:
  bool fill() {
    std::array<char, 65536> block{};
    const auto count = ::recv(socket_, block.data(), block.size(), 0);
    open_ = count > 0;
    buffer_.append(block.data(), open_ ? count : 0);
    return open_;
  }

  std::string take(std::size_t size) {
    while (buffer_.size() < size && fill()) {
    }
    auto taken = buffer_.substr(0, size);
    buffer_.erase(0, size);
    return taken;
  }

  std::string line() {
    while (buffer_.find("\r\n") == std::string::npos) {
      if (!fill()) {
        return {};
      }
    }
    auto text = take(buffer_.find("\r\n"));
    take(2);
    return text;
  }

  int socket_;
  bool open_ = true;
  std::string buffer_;
};

}  // namespace

void MockPeer::reply(int status, std::string_view body, std::string_view headers) const {
  send(fmt::format("HTTP/1.1 {} Mock\r\nContent-Length: {}\r\n{}\r\n{}", status, body.size(),
                   headers, body));
}

bool MockPeer::send(std::string_view bytes) const {
  return ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

void MockPeer::hang_up() const {
  ::shutdown(socket_, SHUT_RDWR);
}

void MockPeer::wait_for_hang_up() const {
  char ignored = 0;
  while (::recv(socket_, &ignored, 1, 0) > 0) {
  }
}

MockServer::MockServer(Handler handler, const std::string& unix_socket)
    : handler_(std::move(handler)) {
  if (unix_socket.empty()) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener_ = listen_on(AF_INET, address);
    url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  } else {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    unix_socket.copy(address.sun_path, sizeof address.sun_path - 1);
    listener_ = listen_on(AF_UNIX, address);
  }
  acceptor_ = std::jthread{[this] { accept_all(); }};
}

MockServer::~MockServer() {
  ::shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  for (const auto& socket : sockets_) {
    ::shutdown(socket.get(), SHUT_RDWR);
  }
  threads_.clear();
}

std::vector<MockRequest> MockServer::requests() const {
  const std::scoped_lock lock{mutex_};
  return requests_;
}

std::size_t MockServer::connections() const {
  const std::scoped_lock lock{mutex_};
  return sockets_.size();
}

void MockServer::accept_all() {
  while (Fd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    const std::scoped_lock lock{mutex_};
    threads_.emplace_back([this, fd = socket.get()] { serve(fd); });
    sockets_.push_back(std::move(socket));
  }
}

void MockServer::serve(int socket) {
  RequestReader reader{socket};
  while (const auto request = reader.next()) {
    {
      const std::scoped_lock lock{mutex_};
      requests_.push_back(*request);
    }
    handler_(*request, MockPeer{socket});
  }
}

}  // namespace hutch::test
