#pragma once

#include <future>
#include <scripted/scripted_provider.hpp>

#include <caf/actor_system_config.hpp>

#include <hutch/messages/protocol/ask.hpp>
#include <hutch/supervisor/supervisor.hpp>

namespace hutch::test {

/// A supervisor of scripted sandboxes, in an actor system of the test's own.
struct Supervised {
  std::shared_ptr<World> world = std::make_shared<World>();
  caf::actor_system_config config;
  caf::actor_system system{config};
  SupervisorActor supervisor =
      must(spawn_supervisor(system, {.factory =
                                         [this](const SessionContext&) {
                                           return SandboxDefinition{.provider = world->provider()};
                                         }}))
          .supervisor;

  template <class Handle, class Request>
  auto ask(const Handle& receiver, Request request) {
    const auto answer = std::make_shared<std::promise<Result<AnswerTo<Request>>>>();
    ask_message(system, caf::actor_cast<caf::strong_actor_ptr>(receiver), pack(std::move(request)),
                [answer](auto reply) { answer->set_value(answer_in<Request>(std::move(reply))); });
    return answer->get_future();
  }
};

}  // namespace hutch::test
