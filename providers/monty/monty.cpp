#include <optional>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/awaited.hpp>
#include <hutch/providers/monty/monty.hpp>
#include <hutch/providers/monty/pool.hpp>
#include <hutch/providers/monty/source.hpp>
#include <hutch/providers/parts/limits/limited_commands.hpp>
#include <hutch/providers/parts/sandbox_directory.hpp>

namespace hutch {
namespace monty {
namespace {

std::string instructions_for(const MontyOptions& options) {
  auto text = fmt::format(
      "This sandbox runs Python only, in Monty, an interpreter of a subset of the language. A "
      "command is Python source: there is no shell, and no arguments, variables or working "
      "directory. Nothing is kept from one command to the next. Use print() for output; the value "
      "of a final expression is printed too. Files, the environment, the clock and the network "
      "are denied.\n"
      "Only these modules exist, each in part: asyncio, base64, binascii, collections, "
      "dataclasses, datetime, functools, itertools, json, math, os, pathlib, re, sys, typing, "
      "unicodedata. There is no random or time, and no package can be installed.\n"
      "These work: functions, closures, decorators on functions, plain classes, @dataclass, with, "
      "comprehensions, f-strings, str.format, top-level await, asyncio.gather.\n"
      "These do not: inheritance (so no exception classes of your own), property, staticmethod, "
      "operator overloading, yield, match, del, % formatting, import *, complex, bytearray, eval, "
      "exec, input, sys.exit, sys.argv, sys.stderr.write, print(file=...), asyncio.sleep.\n"
      "A command may use {} bytes of memory",
      options.memory);
  if (options.timeout > Duration::zero()) {
    text += fmt::format(" and, by default, {} seconds",
                        std::chrono::duration<double>{options.timeout}.count());
  }
  return text + (options.type_check ? ". Source that fails type checking is not run." : ".");
}

class Handle : public RunningCommand {
 public:
  Handle(std::shared_ptr<Pool> pool, std::weak_ptr<Run> run)
      : pool_(std::move(pool)), run_(std::move(run)) {}

  void kill() override {
    if (const auto run = run_.lock()) {
      pool_->kill(*run);
    }
  }

 private:
  std::shared_ptr<Pool> pool_;
  std::weak_ptr<Run> run_;
};

class Runner : public CommandRunner {
 public:
  Runner(std::shared_ptr<Pool> pool, MontyOptions options)
      : pool_(std::move(pool)), options_(std::move(options)) {}

  Result<std::shared_ptr<RunningCommand>> launch(Launch launch,
                                                 std::shared_ptr<CommandEvents> events) override {
    HUTCH_LET(source, python_source(launch.command));
    const auto run = std::make_shared<Run>();
    run->request = encode_run(source, options_.memory, options_.type_check);
    run->events = std::move(events);
    run->report_start = launch.report_start;
    run->share = share_;
    HUTCH_TRY(pool_->submit(run));
    return std::make_shared<Handle>(pool_, run);
  }

  void close() { pool_->close(*share_); }

 private:
  const std::shared_ptr<Pool> pool_;
  const MontyOptions options_;
  const std::shared_ptr<Share> share_ = std::make_shared<Share>();
};

// Waits for the end of a command whose output does not matter.
class Trial : public CommandEvents {
 public:
  void started() override {}
  void output(OutputStream /*stream*/, Bytes /*data*/, std::function<void()> /*taken*/) override {}

  void finished(Result<Exit> exit) override { exit_.give(std::move(exit)); }

  Result<Exit> wait(const std::stop_token& stop) {
    return exit_.wait(stop).value_or(
        fail(Errc::cancelled, "The start was called off before Monty's worker answered"));
  }

 private:
  Awaited<Result<Exit>> exit_;
};

// Runs a command, so that a worker that does not work fails the start and not the first command.
Result<void> warm_up(const std::shared_ptr<Pool>& pool, const std::stop_token& stop) {
  Runner runner{pool, {}};
  const auto trial = std::make_shared<Trial>();
  HUTCH_TRY(runner.launch({.command = {.shell = "pass"}}, trial));
  const auto exit = trial->wait(stop);
  runner.close();
  HUTCH_TRY(exit);
  if (exit->exit_code != 0) {
    return fail(Errc::start_failed, "Monty's worker cannot run `pass`. Is it of version {}?",
                HUTCH_MONTY_VERSION);
  }
  return {};
}

// A sandbox keeps no files. Its empty directory only tells `connected` from `created`.
SandboxDirectory directory_of(const Step& step) {
  return {step, "monty"};
}

class MontyProvider : public Provider {
 public:
  explicit MontyProvider(MontyOptions options) : options_(std::move(options)) {}

  ProviderInfo describe() const override {
    return {.name = "monty",
            .id = options_.id,
            .capabilities = {.commands = true},
            .instructions = instructions_for(options_),
            .limits = {.memory = options_.memory},
            .narrows_network = true,
            .exec_timeout = options_.timeout,
            .allow = HostRules{}};
  }

  Result<bool> find(const Step& step) override { return directory_of(step).exists(); }

  Result<Connection> connect(const Step& step) override {
    if (options_.memory == 0 || options_.timeout < Duration::zero()) {
      return fail(Errc::invalid_config,
                  "Monty's memory must be more than zero, and its timeout cannot be negative");
    }
    HUTCH_LET(program, find_monty_worker(options_.worker));
    const auto pool = step.services.shared<Pools>().of(program, options_.type_check);
    if (!pool->is_warm()) {
      HUTCH_TRY(warm_up(pool, step.stop));
    }
    runner_ = std::make_shared<Runner>(pool, options_);
    return Connection{.commands =
                          limited_commands(runner_, step.services.shared<HostMemory>().oom_kills)};
  }

  Result<Connection> create(const Step& step) override {
    HUTCH_LET(connection, connect(step));
    HUTCH_TRY(directory_of(step).create());
    return std::move(connection);
  }

  Result<void> stop(const Step& /*step*/) override {
    if (const auto runner = std::exchange(runner_, nullptr)) {
      runner->close();
    }
    return {};
  }

  Result<void> destroy(const Step& step) override {
    HUTCH_TRY(stop(step));
    return directory_of(step).destroy();
  }

  std::shared_ptr<Provider> clone() const override { return monty_sandbox(options_); }

 private:
  const MontyOptions options_;
  std::shared_ptr<Runner> runner_;
};

}  // namespace
}  // namespace monty

std::shared_ptr<Provider> monty_sandbox(MontyOptions options) {
  return std::make_shared<monty::MontyProvider>(std::move(options));
}

}  // namespace hutch
