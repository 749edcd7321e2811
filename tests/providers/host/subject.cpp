#include <contract/subject.hpp>
#include <hutch/providers/host/host.hpp>

namespace hutch::test {

const Subject& subject() {
  static const Subject host{
      .provider = [](const SessionContext& session) { return host_sandbox({.id = session.id}); }};
  return host;
}

}  // namespace hutch::test
