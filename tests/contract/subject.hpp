#pragma once

#include <memory>
#include <string>

#include <hutch/embed/runtime.hpp>
#include <support/checks.hpp>

namespace hutch::test {

/// The provider under test. Each provider's contract program defines `subject()` once.
struct Subject {
  /// Builds the provider, with the session's id and limits.
  std::function<std::shared_ptr<Provider>(const SessionContext&)> provider{};
};

const Subject& subject();

/// A runtime of the subject's sandboxes and one of them, for `TEST_CASE_METHOD`.
struct Contract {
  Runtime runtime{{.sandbox = subject().provider}};
  Sandbox box = must(runtime.sandbox("contract"));

  /// What shell text prints. It must succeed.
  static std::string output_of(const Sandbox& sandbox, std::string shell) {
    const auto run = must(sandbox.exec({.shell = std::move(shell)}));
    INFO(run.err);
    REQUIRE(run.ok());
    return run.out;
  }

  std::string output_of(std::string shell) const { return output_of(box, std::move(shell)); }
};

}  // namespace hutch::test
