#include <contract/subject.hpp>
#include <hutch/providers/monty/monty.hpp>

namespace hutch::test {

const Subject& subject() {
  static const Subject monty{
      .provider = [](const SessionContext& session) { return monty_sandbox({.id = session.id}); }};
  return monty;
}

}  // namespace hutch::test
