#include <caf/actor_registry.hpp>
#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/make_actor.hpp>

#include <hutch/supervisor/cluster/peers/connection.hpp>
#include <hutch/supervisor/cluster/peers/tls_scribe.hpp>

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
