// A provider of one's own. Its "commands" shout their text back; the runtime adds the lifecycle,
// timeouts, retained output and the errors for all that it lacks.

#include <cctype>
#include <iostream>

#include <hutch/hutch.hpp>

namespace {

using hutch::Result;
using hutch::Step;

class Shouter : public hutch::CommandRunner {
  struct Finished : hutch::RunningCommand {
    void kill() override {}
  };

 public:
  // A launch must not block. Slow work goes elsewhere, and reports to `events` from there.
  Result<std::shared_ptr<hutch::RunningCommand>> launch(
      hutch::Launch launch, std::shared_ptr<hutch::CommandEvents> events) override {
    std::string text = launch.command.shell + "\n";
    for (char& letter : text) {
      letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    }
    events->started();
    events->output(hutch::OutputStream::out, hutch::Bytes{text}, {});
    events->finished(hutch::Exit{.exit_code = 0});
    return std::make_shared<Finished>();
  }
};

// Steps never overlap, so `exists_` needs no lock.
class ShoutingProvider : public hutch::Provider {
 public:
  hutch::ProviderInfo describe() const override {
    return {.name = "shouting",
            .capabilities = {.commands = true},
            .instructions = "Commands are not run. Their text comes back in capitals."};
  }

  Result<bool> find(const Step& /*step*/) override { return exists_; }

  Result<hutch::Connection> connect(const Step& /*step*/) override {
    return hutch::Connection{.commands = std::make_shared<Shouter>()};
  }

  Result<hutch::Connection> create(const Step& step) override {
    exists_ = true;
    return connect(step);
  }

  Result<void> stop(const Step& /*step*/) override { return {}; }

  Result<void> destroy(const Step& /*step*/) override {
    exists_ = false;
    return {};
  }

 private:
  bool exists_ = false;
};

}  // namespace

int main() {
  const hutch::Runtime runtime{{.sandbox = [](const hutch::SessionContext& /*session*/) {
    return std::make_shared<ShoutingProvider>();
  }}};
  const hutch::Sandbox box = runtime.sandbox("chat-42").value();
  std::cout << box.exec({.shell = "hello"}).value().out;
  std::cout << box.processes().error().message << "\n";
}
