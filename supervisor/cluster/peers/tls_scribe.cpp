#include <sys/socket.h>

#include <caf/io/network/default_multiplexer.hpp>

#include <hutch/supervisor/cluster/peers/tls_scribe.hpp>

namespace hutch::cluster {

namespace network = caf::io::network;

TlsScribe::Socket::Socket(network::default_multiplexer& multiplexer,
                          std::shared_ptr<TlsStream> stream)
    : network::stream(multiplexer, stream->release_socket()), tls(std::move(stream)) {}

void TlsScribe::Socket::handle_event(network::operation operation) {
  if (operation == network::operation::propagate_error && failure.empty()) {
    failure = "the connection was closed";
  }
  handle_event_impl(operation, *this);
}

network::rw_state TlsScribe::Socket::read_some(std::size_t& count, int /*fd*/, void* buffer,
                                               std::size_t size) {
  const auto state = report(count, tls->read({static_cast<char*>(buffer), size}));
  heard = heard || count > 0;
  return state;
}

network::rw_state TlsScribe::Socket::write_some(std::size_t& count, int /*fd*/, const void* bytes,
                                                std::size_t size) {
  return report(count, tls->write({static_cast<const char*>(bytes), size}));
}

network::rw_state TlsScribe::Socket::report(std::size_t& count, Result<std::size_t> moved) {
  count = moved.value_or(0);
  if (!moved && failure.empty()) {
    failure = std::move(moved.error().message);
  }
  return moved ? State::success : State::failure;
}

TlsScribe::TlsScribe(network::default_multiplexer& multiplexer, std::shared_ptr<TlsStream> tls,
                     std::function<void(const std::string&)> on_end)
    : scribe(network::conn_hdl_from_socket(tls->socket())),
      socket_(multiplexer, std::move(tls)),
      on_end_(std::move(on_end)) {}

void TlsScribe::configure_read(caf::io::receive_policy::config policy) {
  socket_.configure_read(policy);
  socket_.activate(this);
}

// CAF would first ask epoll whether it may write: three more system calls for each message.
void TlsScribe::flush() {
  if (!socket_.is_writing()) {
    auto& bytes = socket_.wr_buf();
    std::size_t count = 0;
    if (socket_.write_some(count, socket_.fd(), bytes.data(), bytes.size()) ==
        Socket::State::failure) {
      // The reading side now ends the connection, outside the broker's present call.
      ::shutdown(socket_.fd(), SHUT_RDWR);
      count = bytes.size();
    }
    bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(count));
  }
  socket_.flush(this);
}

void TlsScribe::graceful_shutdown() {
  const caf::io::scribe_ptr keep{this};
  detach(&socket_.backend(), false);
}

void TlsScribe::detach_from(caf::io::abstract_broker* broker) {
  // What still waits to be written would keep the socket for as long as a stopped peer liked.
  ::shutdown(socket_.fd(), SHUT_RDWR);
  std::exchange(
      on_end_, {})(socket_.failure.empty() ? "it does not follow CAF's protocol" : socket_.failure);
  scribe::detach_from(broker);
}

std::string TlsScribe::addr() const {
  const auto address = network::remote_addr_of_fd(socket_.fd());
  return address ? *address : "";
}

std::uint16_t TlsScribe::port() const {
  const auto port = network::remote_port_of_fd(socket_.fd());
  return port ? *port : 0;
}

}  // namespace hutch::cluster
