#pragma once

#include <functional>
#include <utility>

#include <caf/actor_system.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/protocol/reply.hpp>

namespace hutch {

/// Receives a reply's content, or the error that came instead.
using ReplyHandler = std::function<void(Result<caf::type_erased_tuple*>)>;

/// Sends a request from outside any actor. `handler` is called once, on the thread that answers,
/// also if the receiver dies first. It must not block. No timer is set and no actor is scheduled.
void ask_message(caf::actor_system& system, const caf::strong_actor_ptr& receiver,
                 caf::message request, ReplyHandler handler);

/// What a request's caller is given: its `Reply`, or nothing for `Ok`.
template <class Request>
using AnswerTo = typename Reply<typename Request::Reply>::Value;

/// The typed value in a reply.
template <class Request>
Result<AnswerTo<Request>> answer_in(Result<caf::type_erased_tuple*> reply) {
  HUTCH_LET(content, std::move(reply));
  auto* value = unpack<typename Request::Reply>(*content);
  if (value == nullptr) {
    return fail(Errc::internal, "The actor's reply has the wrong type");
  }
  if constexpr (std::is_void_v<AnswerTo<Request>>) {
    return {};
  } else {
    return std::move(*value);
  }
}

}  // namespace hutch
