#include <fmt/core.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <hutch/hutch.hpp>

int main() {
  const auto logger = spdlog::stderr_logger_mt("app");
  hutch::Runtime runtime{{
      .sandbox =
          [](const hutch::SessionContext& session) {
            return hutch::local_sandbox({.id = session.id});
          },
      .log = [&](const hutch::LogRecord& record) { logger->info("{}", record.message); },
  }};

  const hutch::Sandbox box = runtime.sandbox("chat-42").value();
  const auto run = box.exec({.shell = "echo $((6 * 7))"});
  if (!run) {
    logger->error("{}", run.error().message);
    return 1;
  }
  fmt::print("{}", run->out);
  return run->exit_code;
}
