#include "raw_client.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>

#include <support/catch.hpp>

namespace hutch::test {

RawClient::RawClient(std::uint16_t port, std::string_view first_words)
    : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  // The limit only keeps a broken test from hanging.
  const timeval limit{.tv_sec = 60, .tv_usec = 0};
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  REQUIRE(::connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  send(first_words);
}

void RawClient::send(std::string_view bytes) const {
  REQUIRE(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes));
}

bool RawClient::read_more() {
  std::array<char, 65536> buffer{};
  const auto count =
      retry_interrupted([&] { return ::read(socket_.get(), buffer.data(), buffer.size()); });
  if (count < 0) {
    FAIL("Reading failed with errno " << errno << " after: " << received_.substr(0, 1000));
  }
  received_.append(buffer.data(), static_cast<std::size_t>(count));
  return count > 0;
}

std::string RawClient::read_through(std::string_view text) {
  while (received_.find(text) == std::string::npos) {
    if (!read_more()) {
      FAIL("Expected " << text << " after: " << received_.substr(0, 1000));
    }
  }
  auto taken = received_.substr(0, received_.find(text) + text.size());
  received_.erase(0, taken.size());
  return taken;
}

std::string RawClient::read_to_end() {
  while (read_more()) {
  }
  return std::exchange(received_, {});
}

}  // namespace hutch::test
