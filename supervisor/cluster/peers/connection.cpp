#include <sys/socket.h>

#include <utility>

#include <caf/actor_registry.hpp>
#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/io/network/stream.hpp>
#include <caf/io/scribe.hpp>
#include <caf/make_actor.hpp>

#include <hutch/supervisor/cluster/peers/connection.hpp>

namespace hutch::cluster {
namespace {

caf::io::network::default_multiplexer& multiplexer_of(caf::actor_system& system) {
  return static_cast<caf::io::network::default_multiplexer&>(system.middleman().backend());
}

// Frames hold only CAF's own types, so nodes of any version can read each other's hello.
caf::message to_message(Frame frame) {
  auto& [kind, number, lane, bytes] = frame.piece;
  return caf::make_message(static_cast<std::uint8_t>(kind), number, lane, frame.whole_size,
                           std::move(bytes));
}

std::optional<Frame> take_frame(caf::type_erased_tuple& content) {
  using Number = std::uint64_t;
  if (!content.match_elements<std::uint8_t, Number, Number, Number, std::string>()) {
    return std::nullopt;
  }
  return Frame{.piece = {.kind = static_cast<Kind>(content.get_as<std::uint8_t>(0)),
                         .number = content.get_as<Number>(1),
                         .lane = content.get_as<Number>(2),
                         .bytes = std::move(content.get_mutable_as<std::string>(4))},
               .whole_size = content.get_as<Number>(3)};
}

}  // namespace

namespace network = caf::io::network;

/// Joins an authenticated stream to a CAF broker. CAF calls such an object a scribe. Its OpenSSL
/// module has one, but only for connections that it made itself.
class TlsScribe final : public caf::io::scribe {
 public:
  /// `on_end` is called once, with a clause that says why the connection ended.
  TlsScribe(network::default_multiplexer& multiplexer, std::shared_ptr<TlsStream> tls,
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
  struct Socket final : network::stream {
    using State = network::rw_state;

    Socket(network::default_multiplexer& multiplexer, std::shared_ptr<TlsStream> stream);

    void handle_event(network::operation operation) override;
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

/// The actor that the other end addresses. It has no mailbox, which saves a change of threads.
class Connection::Port final : public caf::monitorable_actor {
 public:
  using Receiver = std::function<void(caf::mailbox_element_ptr)>;

  Port(caf::actor_config& config, Receiver receiver)
      : monitorable_actor(config), receiver_(std::move(receiver)) {}

  // An application can name this actor as a stage of a request, and so have any thread call this.
  void enqueue(caf::mailbox_element_ptr element, caf::execution_unit* /*host*/) override {
    if (std::this_thread::get_id() == thread_ && receiver_) {
      receiver_(std::move(element));
    }
  }

  void close() {
    receiver_ = nullptr;
    cleanup(caf::exit_reason::remote_link_unreachable, nullptr);
  }

 private:
  Receiver receiver_;
  std::thread::id thread_ = std::this_thread::get_id();
};

class Connection::Broker final : public caf::io::basp_broker {
 public:
  using basp_broker::basp_broker;

  void open(std::shared_ptr<TlsStream> stream, const Greeting* greeting, Events events) {
    events_ = std::move(events);
    caf::actor_config config;
    port_ = caf::make_actor<Port, caf::strong_actor_ptr>(
        system().next_actor_id(), system().node(), &system(), config,
        [this](caf::mailbox_element_ptr element) { receive(std::move(element)); });
    system().registry().put(port_->id(), port_);

    auto& multiplexer = multiplexer_of(system());
    activate(&multiplexer);
    scribe_ = caf::make_counted<TlsScribe>(multiplexer, std::move(stream),
                                           [this](const std::string& reason) { end(reason); });
    add_scribe(scribe_);
    configure_read(scribe_->hdl(), caf::io::receive_policy::exactly(caf::io::basp::header_size));
    if (greeting != nullptr) {
      instance.add_published_actor(only_port, port_, *greeting);
      instance.write_server_handshake(&multiplexer, scribe_->wr_buf(), only_port);
      scribe_->flush();
      is_callee_ = true;
    }
  }

  void shut() {
    events_ = {};
    static_cast<Port*>(port_->get())->close();
    port_ = nullptr;
    purge_state(remote_node_);
    context(&multiplexer_of(system()));
    quit();
    finalize();
    scribe_ = nullptr;
  }

  void send_frame(Frame frame) {
    if (!scribe_->detached()) {
      instance.dispatch(&multiplexer_of(system()), port_, {}, remote_node_, remote_port_, 0,
                        caf::make_message_id(), to_message(std::move(frame)));
    }
  }

  void send_heartbeat() {
    if (!scribe_->detached()) {
      instance.send_heartbeats(&multiplexer_of(system()));
    }
  }

  bool take_heard() const { return scribe_->take_heard(); }

  void finalize_handshake(const caf::node_id& node, caf::actor_id actor,
                          Greeting& greeting) override {
    basp_broker::finalize_handshake(node, actor, greeting);
    remote_port_ = actor;
    // CAF also calls this for a connection to itself, which it then closes.
    if (remote_node_) {
      events_.on_open(greeting);
    }
  }

  // CAF's own versions would start an actor, to spawn others on that node.
  void learned_new_node_directly(const caf::node_id& node, bool /*was_indirect*/) override {
    remote_node_ = node;
    if (is_callee_) {
      events_.on_open({});
    }
  }
  void learned_new_node_indirectly(const caf::node_id& /*node*/) override {}

 private:
  static constexpr std::uint16_t only_port = 1;

  void receive(caf::mailbox_element_ptr element) {
    if (auto frame = take_frame(element->content()); frame && element->sender) {
      remote_port_ = element->sender->id();
      events_.on_frame(std::move(*frame));
    } else {
      events_.on_other(std::move(element));
    }
  }

  void end(const std::string& reason) const {
    if (events_.on_end) {
      events_.on_end(reason);
    }
  }

  Events events_;
  caf::strong_actor_ptr port_;
  caf::intrusive_ptr<TlsScribe> scribe_;
  caf::node_id remote_node_;
  caf::actor_id remote_port_ = 0;
  bool is_callee_ = false;
};

Connection::Connection(caf::actor_system& system, std::shared_ptr<TlsStream> stream,
                       const Greeting* greeting, Events events) {
  caf::actor_config config{&multiplexer_of(system)};
  broker_ = caf::actor_cast<caf::strong_actor_ptr>(
      system.spawn_class<Broker, caf::hidden + caf::lazy_init>(config));
  broker().open(std::move(stream), greeting, std::move(events));
}

Connection::~Connection() {
  broker().shut();
}

Connection::Broker& Connection::broker() const {
  return static_cast<Broker&>(*broker_->get());
}

void Connection::send(Frame frame) const {
  broker().send_frame(std::move(frame));
}

void Connection::send_heartbeat() const {
  broker().send_heartbeat();
}

bool Connection::take_heard() const {
  return broker().take_heard();
}

}  // namespace hutch::cluster
