#include <hutch/embed/runtime.hpp>
#include <hutch/providers/files/files.hpp>
#include <hutch/providers/local/local.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>

namespace hutch::test {

TEST_CASE("a full disk fails a write clearly and keeps the old content") {
  if (!can_act_as_root()) {
    return;
  }
  const bool local = GENERATE(false, true);
  const PrivateDisk disk;
  RuntimeOptions options{.sandbox = [local](const SessionContext&) {
    return local ? local_sandbox() : files_sandbox();
  }};
  options.state_directory = disk.path() / "state";
  const Runtime runtime{options};
  const auto files = must(runtime.sandbox("full")).files();
  must(files.write("work/file", "old"));

  const std::string too_much(std::size_t{8} << 20, 'x');
  const auto whole = error_of(files.write("work/file", too_much));
  CHECK(whole.code == Errc::resource_exhausted);
  CHECK_THAT(whole.message, Catch::Contains("work/file") && Catch::Contains("No space left"));

  const auto stream = must(files.open_write("work/file"));
  std::ignore = stream.write(too_much);
  CHECK(error_of(stream.finish()) == whole);

  CHECK(must(files.read("work/file")) == "old");
  CHECK(must(files.list("work")).size() == 1);
  // The failed writes have given their room back.
  must(files.write("work/file", too_much.substr(0, std::size_t{2} << 20)));
}

}  // namespace hutch::test
