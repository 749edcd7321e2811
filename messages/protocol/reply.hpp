#pragma once

#include <memory>
#include <utility>

#include <caf/actor_cast.hpp>
#include <caf/mailbox_element.hpp>

#include <hutch/messages/protocol/wire.hpp>

namespace hutch {

/// The duty to answer one request. Unlike CAF's promise, it answers with an error when it is
/// dropped, and may pass from one actor to another.
class Promise {
 public:
  /// Takes the duty over from the message that `self` is handling.
  Promise(caf::strong_actor_ptr self, caf::mailbox_element& request);
  Promise(const Promise&) = delete;
  Promise& operator=(const Promise&) = delete;
  ~Promise();

  /// Whether anybody still waits for the answer.
  bool pending() const { return caller_ != nullptr; }

  void deliver(caf::message reply);
  void refuse(Error error);

  /// Sends a request to `receiver` in the caller's name, so that the reply goes straight there.
  void forward(const caf::strong_actor_ptr& receiver, caf::message request);

 private:
  caf::strong_actor_ptr self_;
  caf::strong_actor_ptr caller_;
  caf::mailbox_element::forwarding_stack stages_;
  caf::message_id id_;
};

/// A typed `Promise`. Copies share it, and only the first answer counts.
template <class T>
class Reply {
 public:
  using Value = std::conditional_t<std::is_same_v<T, Ok>, void, T>;

  explicit Reply(std::shared_ptr<Promise> promise) : promise_(std::move(promise)) {}

  void operator()(Result<Value> result) const {
    if (!promise_->pending()) {
      return;
    }
    if (!result) {
      promise_->refuse(std::move(result.error()));
    } else if constexpr (std::is_void_v<Value>) {
      promise_->deliver(pack(Ok{}));
    } else {
      promise_->deliver(pack(std::move(*result)));
    }
  }

  template <class Handle, class Request>
  void forward(const Handle& receiver, Request request) const {
    static_assert(std::is_same_v<typename Request::Reply, T>);
    promise_->forward(caf::actor_cast<caf::strong_actor_ptr>(receiver), pack(std::move(request)));
  }

 private:
  std::shared_ptr<Promise> promise_;
};

/// Sends a message that wants no reply, from any thread. A dead or null receiver ignores it.
void tell_message(const caf::strong_actor_ptr& receiver, caf::message message);

template <class Handle, class Request>
void tell(const Handle& receiver, Request request) {
  tell_message(caf::actor_cast<caf::strong_actor_ptr>(receiver), pack(std::move(request)));
}

}  // namespace hutch
