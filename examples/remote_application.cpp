// A CAF application that drives a sandbox in a cluster, from a process of its own.

#include <iostream>

#include <caf/actor_system_config.hpp>
#include <caf/scoped_actor.hpp>

#include <hutch/supervisor/cluster/remote/remote.hpp>

namespace {

namespace request = hutch::request;

constexpr std::chrono::seconds patience{60};

void print(const hutch::Error& error) {
  std::cout << to_string(error.code) << ": " << error.message << "\n";
}

void print_error(const caf::error& reply) {
  print(hutch::from_caf_error(reply));
}

void use(caf::scoped_actor& self, const hutch::SandboxActor& sandbox) {
  self->request(sandbox, patience, request::Exec{.command = {.shell = "echo $((6 * 7)) > answer"}})
      .receive([](const hutch::ExecResult& /*result*/) {}, print_error);
  self->request(sandbox, patience, request::ReadFile{.path = "answer"})
      .receive([](const std::string& text) { std::cout << text; }, print_error);
  self->request(sandbox, patience, request::Destroy{})
      .receive([](hutch::Ok /*ok*/) {}, print_error);
  self->request(sandbox, patience, request::Start{})
      .receive([](const hutch::StartResult& /*result*/) { std::cout << "Started\n"; }, print_error);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: " << argv[0] << " NODE_ADDRESS:PORT CERTIFICATE_DIRECTORY\n";
    return 2;
  }
  caf::actor_system_config config;
  if (const auto configured = hutch::configure_remote(config, argv[2]); !configured) {
    print(configured.error());
    return 1;
  }
  caf::actor_system system{config};
  const auto supervisor = hutch::remote_supervisor(system, argv[1]);
  if (!supervisor) {
    print(supervisor.error());
    return 1;
  }

  caf::scoped_actor self{system};
  self->request(*supervisor, patience, request::Open{.session = "chat-42"})
      .receive([&](const hutch::SandboxRef& opened) { use(self, opened.actor); }, print_error);
}
