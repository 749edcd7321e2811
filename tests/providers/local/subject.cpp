#include <contract/subject.hpp>
#include <hutch/providers/local/local.hpp>

namespace hutch::test {

const Subject& subject() {
  static const Subject local{.provider = [](const SessionContext& session) {
    return local_sandbox({.id = session.id, .limits = session.limits});
  }};
  return local;
}

}  // namespace hutch::test
