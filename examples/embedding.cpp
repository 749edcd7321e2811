// A sandbox for a session: run commands, follow their output, stop and destroy.

#include <iostream>

#include <hutch/hutch.hpp>

int main() {
  hutch::Runtime runtime{{.sandbox = [](const hutch::SessionContext& session) {
    return hutch::local_sandbox({.id = session.id});
  }}};

  // The sandbox starts with its first command.
  hutch::Sandbox box = runtime.sandbox("chat-42").value();
  auto run = box.exec({.argv = {"python3", "-c", "print(6 * 7)"}});
  if (!run) {
    std::cerr << run.error().message << "\n";
    return 1;
  }
  std::cout << run->out;

  // Output can be had as it comes.
  box.exec({.shell = "for n in 1 2 3; do echo tick $n; done"},
           {.on_stdout = [](std::string_view bytes) { std::cout << bytes; }});

  // A kill ends a background command with all its descendants.
  hutch::Process server = box.spawn({.argv = {"python3", "-m", "http.server"}}).value();
  server.kill();
  std::cout << "The server was " << to_string(server.wait()->ending) << "\n";

  // Stop keeps the files; destroy is for good.
  box.stop();
  std::cout << "The next start " << to_string(box.start()->outcome) << "\n";
  box.destroy();
  std::cout << box.start().error().message << "\n";
}
