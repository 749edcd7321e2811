#include <fstream>

#include <hutch/embed/all_providers/all_providers.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

namespace hutch::test {
namespace {

TEST_CASE("all_providers builds a docker profile") {
  const auto profiles =
      must(Profiles::parse("[profiles.docker]\nimage = 'alpine'\nmemory = '64M'", all_providers()));
  const SessionContext session{.id = "chat", .profile = "docker"};
  CHECK(must(profiles.build(session)).provider->describe().name == "docker");
  const auto options = docker_options(*profiles.find("docker"), session);
  CHECK(options.id == "chat");
  CHECK(options.image == "alpine");
  CHECK(options.limits.memory == std::uint64_t{64} << 20);
  CHECK(docker_options({}, session).image == DockerOptions{}.image);
}

TEST_CASE("all_providers builds an e2b profile, with the key in its file") {
  const TemporaryDirectory temporary;
  Profiles profiles{all_providers()};
  must(profiles.add({.name = "far",
                     .provider = "e2b",
                     .e2b = {.url = "http://127.0.0.1:1", .key_file = temporary / "key"}}));
  const SessionContext session{.id = "chat", .profile = "far"};
  std::ofstream{temporary / "key"} << "\n";
  CHECK_THAT(error_of(profiles.build(session)).message, Catch::Contains("is empty"));
  std::ofstream{temporary / "key"} << "secret\n";
  CHECK(must(profiles.build(session)).provider->describe().name == "e2b");
}

}  // namespace
}  // namespace hutch::test
