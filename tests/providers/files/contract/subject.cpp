#include <contract/subject.hpp>
#include <hutch/providers/files/files.hpp>

namespace hutch::test {

const Subject& subject() {
  static const Subject files{
      .provider = [](const SessionContext& session) { return files_sandbox({.id = session.id}); }};
  return files;
}

TEST_CASE_METHOD(Contract, "a workspace runs no processes") {
  const auto error = error_of(box.spawn({.shell = "true"}));
  CHECK(error.code == Errc::feature_not_supported);
  CHECK(error.message == "Sandbox does not support processes");
  CHECK(error_of(box.exec({.shell = "true"})).code == Errc::feature_not_supported);
}

TEST_CASE_METHOD(Contract, "a workspace and its fork never see each other's writes") {
  must(box.files().write("file", "both"));
  const auto fork = must(box.fork());
  CHECK(must(fork.files().read("file")) == "both");
  must(box.files().write("file", "source"));
  must(fork.files().write("other", "fork"));
  CHECK(must(fork.files().read("file")) == "both");
  CHECK(error_of(box.files().read("other")).code == Errc::not_found);
  CHECK(error_of(must(box.clone()).files().read("file")).code == Errc::not_found);
}

}  // namespace hutch::test
