#pragma once

#include <algorithm>
#include <atomic>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include <hutch/embed/tools/tools.hpp>
#include <hutch/hutch.hpp>
#include <hutch/providers/monty/monty.hpp>
#include <support/checks.hpp>

namespace hutch::test {

/// A session's id chooses its provider. The start of "slow" lasts until it is released.
struct Toolbox {
  SandboxSpec build(const SessionContext& session) {
    if (session.id == "files") {
      return {.provider = files_sandbox({.id = session.id})};
    }
    if (session.id == "monty") {
      return {.provider = monty_sandbox({.id = session.id})};
    }
    SandboxSpec spec{.provider = local_sandbox({.id = session.id})};
    if (session.id == "slow") {
      spec.on_start = [this](const HookContext& /*hook*/) { eventually([&] { return !held; }); };
    }
    return spec;
  }

  nlohmann::json facts(std::string_view name, const std::string& arguments) const {
    return nlohmann::json::parse(must(tools.call(name, arguments)).structured);
  }

  std::string text(std::string_view name, const std::string& arguments) const {
    return must(tools.call(name, arguments)).text;
  }

  std::string refusal(std::string_view name, const std::string& arguments) const {
    const auto error = error_of(tools.call(name, arguments));
    CHECK(error.code == Errc::invalid_argument);
    return error.message;
  }

  std::ptrdiff_t running() const {
    return std::ranges::count(must(box.processes()), true, &ProcessInfo::running);
  }

  std::atomic<bool> held = true;
  Runtime runtime{{.sandbox = [this](const SessionContext& session) { return build(session); }}};
  Sandbox box = must(runtime.sandbox("local"));
  Tools tools{box};
};

}  // namespace hutch::test
