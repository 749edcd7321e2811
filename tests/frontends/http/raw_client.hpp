#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <hutch/platform/posix/fd.hpp>

namespace hutch::test {

/// A TCP connection to a loopback port, for saying what no HTTP client would.
class RawClient {
 public:
  explicit RawClient(std::uint16_t port, std::string_view first_words = {});

  void send(std::string_view bytes) const;

  /// Returns all up to and including `text`. The test fails if the connection ends first.
  std::string read_through(std::string_view text);

  std::string read_to_end();

  void close() { socket_.reset(); }

 private:
  bool read_more();

  Fd socket_;
  std::string received_;
};

}  // namespace hutch::test
