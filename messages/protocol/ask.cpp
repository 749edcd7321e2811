#include <atomic>

#include <caf/actor_config.hpp>
#include <caf/default_attachable.hpp>
#include <caf/make_actor.hpp>
#include <caf/monitorable_actor.hpp>
#include <caf/system_messages.hpp>

#include <hutch/messages/protocol/ask.hpp>

namespace hutch {
namespace {

/// The return address of one request. It has no mailbox: it takes the reply in the sender's thread.
class ReplyPort final : public caf::monitorable_actor {
 public:
  ReplyPort(caf::actor_config& config, caf::actor_addr receiver, ReplyHandler handler)
      : monitorable_actor(config), receiver_(std::move(receiver)), handler_(std::move(handler)) {}

  void enqueue(caf::mailbox_element_ptr element, caf::execution_unit* /*host*/) override {
    auto& content = element->content();
    if (const auto* error = unpack<caf::error>(content)) {
      finish(Failure{from_caf_error(*error)});
    } else if (const auto* down = unpack<caf::down_msg>(content)) {
      finish(Failure{from_caf_error(down->reason)});
    } else if (element->mid.is_response()) {
      finish(&content);
    }
  }

  void on_destroy() override { finish(fail(Errc::sandbox_lost, "The actor dropped the request")); }

  /// A local actor answers whatever it drops, but a node that dies cannot.
  void monitor(caf::abstract_actor& receiver) {
    monitoring_ = true;
    receiver.attach(caf::default_attachable::make_monitor(receiver_, address()));
  }

 private:
  void finish(Result<caf::type_erased_tuple*> reply) {
    if (finished_.exchange(true)) {
      return;
    }
    if (const auto receiver = caf::actor_cast<caf::strong_actor_ptr>(receiver_);
        receiver && monitoring_) {
      receiver->get()->detach(
          caf::default_attachable::observe_token{address(), caf::default_attachable::monitor});
    }
    cleanup({}, nullptr);
    std::exchange(handler_, {})(std::move(reply));
  }

  caf::actor_addr receiver_;
  ReplyHandler handler_;
  bool monitoring_ = false;
  std::atomic<bool> finished_ = false;
};

}  // namespace

void ask_message(caf::actor_system& system, const caf::strong_actor_ptr& receiver,
                 caf::message request, ReplyHandler handler) {
  caf::actor_config config;
  const auto port = caf::make_actor<ReplyPort, caf::strong_actor_ptr>(
      system.next_actor_id(), system.node(), &system, config, receiver->address(),
      std::move(handler));
  if (receiver->node() != system.node()) {
    static_cast<ReplyPort*>(port->get())->monitor(*receiver->get());
  }
  receiver->enqueue(port, caf::make_message_id(1), std::move(request), nullptr);
}

}  // namespace hutch
