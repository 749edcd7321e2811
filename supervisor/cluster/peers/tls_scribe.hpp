#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <caf/io/network/stream.hpp>
#include <caf/io/scribe.hpp>

#include <hutch/supervisor/cluster/peers/tls/tls_stream.hpp>

namespace hutch::cluster {

/// Joins an authenticated stream to a CAF broker. CAF's OpenSSL module has the like, but only for
/// connections that it made itself.
class TlsScribe final : public caf::io::scribe {
 public:
  /// `on_end` is called once, with a clause that says why the connection ended.
  TlsScribe(caf::io::network::default_multiplexer& multiplexer, std::shared_ptr<TlsStream> tls,
            std::function<void(const std::string&)> on_end);

  /// Whether any bytes have come since this was last asked.
  bool take_heard() { return std::exchange(socket_.heard, false); }

  void configure_read(caf::io::receive_policy::config policy) override;
  void ack_writes(bool enable) override { socket_.ack_writes(enable); }
  std::vector<char>& wr_buf() override { return socket_.wr_buf(); }
  std::vector<char>& rd_buf() override { return socket_.rd_buf(); }
  void flush() override;
  void graceful_shutdown() override;
  void add_to_loop() override { socket_.activate(this); }
  void remove_from_loop() override { socket_.passivate(); }
  std::string addr() const override;
  std::uint16_t port() const override;

 private:
  /// CAF's buffers and its loop, with the reads and writes going through TLS.
  struct Socket final : caf::io::network::stream {
    using State = caf::io::network::rw_state;

    Socket(caf::io::network::default_multiplexer& multiplexer, std::shared_ptr<TlsStream> stream);

    void handle_event(caf::io::network::operation operation) override;
    State read_some(std::size_t& count, int fd, void* buffer, std::size_t size);
    State write_some(std::size_t& count, int fd, const void* bytes, std::size_t size);
    bool must_read_more(int /*fd*/, std::size_t /*wanted*/) const { return tls->has_unread(); }
    State report(std::size_t& count, Result<std::size_t> moved);
    bool is_writing() const { return state_.writing; }

    std::shared_ptr<TlsStream> tls;
    std::string failure;
    bool heard = false;
  };

  void detach_from(caf::io::abstract_broker* broker) override;

  Socket socket_;
  std::function<void(const std::string&)> on_end_;
};

}  // namespace hutch::cluster
