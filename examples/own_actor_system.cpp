// The supervisor inside an application's own actor system, driven by typed messages.

#include <iostream>

#include <caf/actor_system_config.hpp>
#include <caf/scoped_actor.hpp>

#include <hutch/providers/local/local.hpp>
#include <hutch/supervisor/supervisor.hpp>

namespace {

namespace request = hutch::request;

constexpr std::chrono::seconds patience{60};

hutch::Result<hutch::SandboxDefinition> define(const hutch::SessionContext& session) {
  return hutch::SandboxDefinition{.provider = hutch::local_sandbox({.id = session.id})};
}

void print_error(const caf::error& reply) {
  const hutch::Error error = hutch::from_caf_error(reply);
  std::cout << to_string(error.code) << ": " << error.message << "\n";
}

void use(caf::scoped_actor& self, const hutch::SandboxActor& sandbox) {
  self->request(sandbox, patience, request::Exec{.command = {.shell = "echo $((6 * 7))"}})
      .receive([](const hutch::ExecResult& result) { std::cout << result.out; }, print_error);

  // The mailbox keeps the order, so the start need not wait for the destroy's reply.
  auto destroyed = self->request(sandbox, patience, request::Destroy{});
  self->request(sandbox, patience, request::Start{})
      .receive([](const hutch::StartResult& /*result*/) { std::cout << "Started\n"; }, print_error);
  destroyed.receive([](hutch::Ok /*ok*/) {}, print_error);
}

}  // namespace

int main() {
  caf::actor_system_config config;
  caf::actor_system system{config};
  const auto supervisor = hutch::spawn_supervisor(system, {.factory = define}).value().supervisor;

  caf::scoped_actor self{system};
  hutch::SandboxActor sandbox;
  self->request(supervisor, patience, request::Open{.session = "chat-42"})
      .receive([&](const hutch::SandboxRef& opened) { sandbox = opened.actor; }, print_error);
  if (sandbox) {
    use(self, sandbox);
  }
  self->request(supervisor, patience, request::Shutdown{})
      .receive([](hutch::Ok /*ok*/) {}, print_error);
}
