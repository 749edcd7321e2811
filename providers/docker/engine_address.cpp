#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <memory>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/docker/engine_address.hpp>

namespace hutch::docker {
namespace {

Result<Fd> connected_socket(const sockaddr& address, socklen_t size) {
  Fd socket{::socket(address.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const timeval patience{.tv_sec = 60, .tv_usec = 0};
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (!socket || ::connect(socket.get(), &address, size) != 0) {
    return system_failure(errno, "Cannot connect");
  }
  return socket;
}

}  // namespace

Result<EngineAddress> engine_address(std::string host) {
  EngineAddress address{.text = std::move(host)};
  const auto rest = address.text.substr(address.text.find(':') + 1);
  if (address.text.starts_with("unix:///") && rest.size() - 2 < sizeof(sockaddr_un::sun_path)) {
    address.unix_socket = rest.substr(2);
    return address;
  }
  const auto colon = rest.rfind(':');
  if (address.text.starts_with("tcp://") && colon != std::string::npos &&
      environment_variable("DOCKER_TLS_VERIFY").empty()) {
    address.host = rest.substr(2, colon - 2);
    address.port = rest.substr(colon + 1, rest.find('/', colon) - colon - 1);
    return address;
  }
  return fail(Errc::invalid_config,
              "Cannot use the Docker engine at '{}': give unix:///PATH, or tcp://HOST:PORT without "
              "TLS. For TLS or ssh, forward the engine's socket to this machine",
              address.text);
}

Result<Fd> connect_to(const EngineAddress& address) {
  if (!address.unix_socket.empty()) {
    sockaddr_un local{.sun_family = AF_UNIX, .sun_path = {}};
    address.unix_socket.copy(local.sun_path, sizeof local.sun_path - 1);
    return connected_socket(reinterpret_cast<const sockaddr&>(local), sizeof local);
  }
  auto host = address.host;
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int error = ::getaddrinfo(host.c_str(), address.port.c_str(), &hints, &first);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> found{first, ::freeaddrinfo};
  Result<Fd> socket = fail(Errc::not_found, "{}", ::gai_strerror(error));
  for (const auto* next = first; next != nullptr && !socket; next = next->ai_next) {
    socket = connected_socket(*next->ai_addr, next->ai_addrlen);
  }
  return socket;
}

}  // namespace hutch::docker
