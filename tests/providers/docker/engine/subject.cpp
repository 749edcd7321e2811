#include <engine/private_engine.hpp>

#include <contract/subject.hpp>

namespace hutch::test {

const Subject& subject() {
  static const PrivateEngine engine;
  static const Subject docker{.provider = [](const SessionContext& session) {
    auto options = engine.options();
    options.id = session.id;
    options.limits = session.limits;
    return docker_sandbox(std::move(options));
  }};
  return docker;
}

}  // namespace hutch::test
