#pragma once

#include <hutch/messages/protocol/ask.hpp>
#include <hutch/supervisor/cluster/remote/remote.hpp>

#include "node.hpp"

namespace hutch::test {

/// The system of a CAF application.
struct Application {
  struct Config : caf::actor_system_config {
    explicit Config(const std::filesystem::path& certificates) {
      set("scheduler.policy", caf::atom("sharing"));
      must(configure_remote(*this, certificates));
    }
  } config;
  System system{config};

  explicit Application(const std::filesystem::path& certificates) : config(certificates) {}

  Result<void> ask(const SupervisorActor& supervisor, const caf::message& request) {
    std::promise<Result<void>> answer;
    auto answered = answer.get_future();
    ask_message(system, caf::actor_cast<caf::strong_actor_ptr>(supervisor), request,
                [answer = std::make_shared<decltype(answer)>(std::move(answer))](auto reply) {
                  answer->set_value(reply.map([](auto* /*content*/) {}));
                });
    return answered.get();
  }
};

}  // namespace hutch::test
