#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <cstring>
#include <memory>

#include <hutch/messages/fail.hpp>
#include <hutch/supervisor/cluster/peers/tls/address.hpp>

namespace hutch::cluster {

Result<HostAndPort> split_address(std::string_view address) {
  const auto parts = split_host_and_port(address).value_or(HostAndPort{});
  std::string_view host = parts.host;
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) {
    host = host.substr(1, host.size() - 2);
  }
  if (host.empty() || host.find('\0') != std::string_view::npos ||
      (!bracketed && host.find(':') != std::string_view::npos)) {
    return fail(Errc::invalid_config, "'{}' is not a node's address. Give HOST:PORT or [IPV6]:PORT",
                address);
  }
  return HostAndPort{std::string{host}, parts.port};
}

HostAndPort SocketAddress::in_numbers() const {
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(get(), size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  // The port has the same place in the addresses of both families.
  sockaddr_in start{};
  std::memcpy(&start, &storage, sizeof(start));
  return {host.data(), ntohs(start.sin_port)};
}

Result<std::vector<SocketAddress>> resolve(std::string_view address) {
  HUTCH_LET(parts, split_address(address));
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  wanted.ai_flags = AI_NUMERICSERV;
  addrinfo* first = nullptr;
  const auto port = std::to_string(parts.port);
  if (const int code = ::getaddrinfo(parts.host.c_str(), port.c_str(), &wanted, &first)) {
    return fail(Errc::invalid_config, "Cannot look up {}: {}", parts.host, ::gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{first, ::freeaddrinfo};
  std::vector<SocketAddress> found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    auto& copy = found.emplace_back(SocketAddress{.size = entry->ai_addrlen});
    std::memcpy(&copy.storage, entry->ai_addr, entry->ai_addrlen);
  }
  return found;
}

}  // namespace hutch::cluster
