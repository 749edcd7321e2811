#include <cstdlib>

#include <hutch/embed/profiles/profiles.hpp>
#include <hutch/embed/runtime.hpp>
#include <support/checks.hpp>

namespace hutch::test {
namespace {

using Catch::Contains;
using Catch::EndsWith;
using Catch::StartsWith;

Profiles granting() {
  return must(Profiles::parse(R"(sandbox = "build"
[hosts]
docs = ["docs.example.net"]
[profiles.build]
memory = "512M"
cpus = 2
allow = ["*.example.org:443"]
mounts = ["/a:/data"]
template = "debian"
)"));
}

TEST_CASE("flags override variables, which override the file") {
  ::setenv("HUTCH_MEMORY", "1G", 1);
  ::setenv("HUTCH_PIDS", "10", 1);
  ::setenv("HUTCH_ALLOW", "a.example.com, @docs", 1);
  ::setenv("HUTCH_DISK", "", 1);
  auto settings = settings_from_environment();
  for (const char* name : {"HUTCH_MEMORY", "HUTCH_PIDS", "HUTCH_ALLOW", "HUTCH_DISK"}) {
    ::unsetenv(name);
  }
  settings.push_back({"pids", "20", "--pids"});
  settings.push_back({"mounts", "/b:/data:ro", "--mount"});
  settings.push_back({"env", "A=b=c", "--env"});
  auto profiles = granting();
  must(profiles.override_default(settings));
  const auto& build = *profiles.default_profile();
  CHECK(build.limits == Limits{.memory = 1 << 30, .pids = 20, .cpus = 2});
  CHECK(build.allow == HostRules{"*.example.org:443", "a.example.com", "docs.example.net"});
  CHECK(build.mounts == std::vector<Mount>{{"/b", "/data", true}});
  CHECK(build.env == Env{{"A", "b=c"}});
  CHECK(profiles.find("local")->limits == Limits{});
}

TEST_CASE("a bad setting is named, and changes nothing") {
  auto profiles = granting();
  const auto error = error_of(
      profiles.override_default({{"cpus", "1", "--cpus"}, {"memory", "lots", "--memory"}}));
  CHECK(error.code == Errc::invalid_argument);
  CHECK_THAT(error.message, StartsWith("--memory: "));
  CHECK_THAT(error_of(profiles.override_default({{"provider", "monty", "--provider"}})).message,
             Contains("does not apply") && Contains("--profile monty"));
  CHECK(to_toml(*profiles.default_profile()) == to_toml(*granting().default_profile()));
}

TEST_CASE(
    "a provider given as a setting picks its own profile, unless the default is written out") {
  auto profiles = must(Profiles::parse("sandbox = 'none'\n[profiles.monty]\ntype_check = true"));
  must(profiles.override_default({{"memory", "1M"}, {"provider", "Monty"}}));
  CHECK(profiles.default_profile()->monty.type_check);
  CHECK(profiles.default_profile()->limits.memory == 1 << 20);

  profiles = must(Profiles::parse("sandbox = 'small'\n[profiles.small]\nmemory = '2M'"));
  must(profiles.override_default({{"provider", "monty"}}));
  CHECK(profiles.default_profile()->provider == "monty");
  CHECK(profiles.default_profile()->limits.memory == 2 << 20);
}

TEST_CASE("a profile chosen by a flag sets aside a provider chosen by a variable") {
  const std::string name = GENERATE("local", "small");
  auto profiles = must(Profiles::parse("[profiles.small]"));
  must(profiles.override_default(
      {{"provider", "host", "HUTCH_PROVIDER"}, {"sandbox", name, "--profile"}}));
  CHECK(profiles.default_profile()->provider == "local");
  must(profiles.override_default({{"sandbox", name, "--profile"}, {"provider", "monty"}}));
  CHECK(profiles.default_profile()->provider == "monty");
}

TEST_CASE("a session can narrow its profile") {
  const auto narrowed =
      must(narrow(*granting().default_profile(), {.template_name = "debian",
                                                  .limits = {.memory = 1 << 20, .pids = 5},
                                                  .allow = HostRules{"www.example.org:443"}}));
  CHECK(narrowed.limits == Limits{.memory = 1 << 20, .pids = 5, .cpus = 2});
  CHECK(must(narrow({}, {.template_name = "any"})).template_name == "any");
}

TEST_CASE("a session that would widen its profile is denied, and told the fix") {
  const auto denial = [](const SessionContext& session) {
    const auto error = error_of(granting().build(session));
    CHECK(error.code == Errc::permission_denied);
    return error.message;
  };
  CHECK_THAT(denial({.limits = {.memory = 1 << 30}}),
             Contains("1 GiB") && Contains("512 MiB") &&
                 Contains("raise 'memory' under [profiles.build]"));
  CHECK_THAT(denial({.limits = {.cpus = 2.5}}), Contains("raise 'cpus'"));
  CHECK_THAT(denial({.limits = {.pids = 1'000'000}}), Contains("2048") && Contains("raise 'pids'"));
  CHECK_THAT(denial({.allow = HostRules{"www.example.org"}}),
             Contains("'www.example.org'") && Contains("--allow"));
  CHECK_THAT(denial({.template_name = "other"}), Contains("remove 'template'"));
  CHECK_THAT(denial({.profile = "monty", .limits = {.memory = 1 << 30}}),
             Contains("raise 'memory'"));
  CHECK_THAT(denial({.profile = "monty", .allow = HostRules{"*"}}), Contains("no network"));
  CHECK_THAT(denial({.profile = "Host"}), Contains("[profiles.host]"));
}

TEST_CASE("with the default's limits extended, no built-in profile escapes them") {
  auto profiles = must(Profiles::parse(R"(sandbox = "tight"
[profiles.tight]
memory = "64M"
disk = "1G"
idle = "1m"
on_idle = "pause"
[profiles.e2b])"));
  profiles.extend_default_limits();
  CHECK(profiles.find("local")->limits.memory == 64 << 20);
  CHECK(profiles.find("local")->expiry.idle == std::chrono::minutes{1});
  CHECK(error_of(profiles.build({.profile = "local", .limits = {.memory = 65 << 20}})).code ==
        Errc::permission_denied);
  CHECK_THAT(error_of(profiles.build({.profile = "Docker"})).message,
             Contains("'disk'") && Contains("[profiles.docker]"));
  CHECK(error_of(profiles.build({.profile = "files"})).code == Errc::permission_denied);
  CHECK_THAT(error_of(profiles.build({.profile = "host"})).message, Contains("unconfined"));
  CHECK(must(profiles.build({.profile = "monty"})).expiry.on_idle == ExpiryAction::stop);
  CHECK_FALSE(profiles.find("monty")->limits.memory);
  CHECK_FALSE(profiles.find("e2b")->limits.memory);
}

TEST_CASE("what a provider cannot enforce is refused, not ignored") {
  const auto profiles = must(Profiles::parse("[profiles.host]"));
  must(profiles.build({.profile = "host"}));
  CHECK(error_of(profiles.build({.profile = "host", .limits = {.pids = 5}})).code ==
        Errc::isolation_unavailable);
  CHECK(error_of(profiles.build({.profile = "host", .allow = HostRules{}})).code ==
        Errc::isolation_unavailable);
  CHECK(error_of(profiles.build({.profile = "monty", .template_name = "a"})).code ==
        Errc::invalid_argument);
  CHECK_THAT(error_of(profiles.build({.profile = "montie"})).message, Contains("mean 'monty'"));
}

TEST_CASE("a provider is built only for a session, and only if the program has it") {
  auto providers = standard_providers();
  std::vector<std::string> built;
  providers["mine"] = [&, monty = providers["monty"]](const Profile& profile,
                                                      const SessionContext& session) {
    built.push_back(session.id + " " + profile.image);
    return monty(profile, session);
  };
  const auto profiles =
      must(Profiles::parse("[profiles.a]\nprovider = 'mine'\nimage = 'x'", providers));
  CHECK(built.empty());
  must(profiles.callback()({.id = "s", .profile = "a"}));
  CHECK(built == std::vector<std::string>{"s x"});
  const auto missing = error_of(profiles.build({.profile = "docker"}));
  CHECK(missing.code == Errc::invalid_config);
  CHECK_THAT(missing.message, Contains("'docker', which this program was built without"));
}

TEST_CASE("two sessions of one runtime use different providers") {
  const Runtime runtime{{.sandbox = must(Profiles::parse(R"(
[profiles.local]
env = { WHO = "shell" }
on_start = "echo hello > greeting"
[profiles.calc]
provider = "monty"
memory = "2M"
instructions = "Prefer integers."
)"))
                                        .callback()}};
  const auto shell = must(runtime.sandbox("one"));
  const auto python = must(runtime.sandbox("two", {.profile = "calc"}));
  CHECK(must(shell.exec({.shell = "cat greeting; echo $WHO"})).out == "hello\nshell\n");
  CHECK(must(python.exec({.shell = "6 * 7"})).out == "42\n");
  CHECK(must(python.exec({.shell = "'a' * 5_000_000"})).ending == Ending::out_of_memory);
  CHECK(must(shell.info()).provider == "local");
  CHECK(must(python.info()).profile == "calc");
  CHECK_THAT(must(python.instructions()), Contains("Monty") && Contains("Prefer integers."));
  CHECK_THAT(must(python.raw_config()).value(),
             StartsWith("[profiles.calc]\nprovider = \"monty\"\nmemory = \"2 MiB\"\n"));
  CHECK(
      error_of(runtime.sandbox("three", {.profile = "calc", .limits = {.memory = 1 << 30}})).code ==
      Errc::permission_denied);
}

TEST_CASE("a profile's hook that fails says why, and a stopped sandbox runs none") {
  const Runtime runtime{{.sandbox = must(Profiles::parse(R"(
profiles.early = { provider = "monty", on_start = "1 / 0" }
profiles.late = { provider = "monty", on_stop = "stopping", on_destroy = "destroying" }
)"))
                                        .callback()}};
  const auto failed = error_of(must(runtime.sandbox("a", {.profile = "early"})).start());
  CHECK(failed.code == Errc::hook_failed);
  CHECK_THAT(failed.message, EndsWith("ZeroDivisionError: division by zero"));

  const auto box = must(runtime.sandbox("b", {.profile = "late"}));
  must(box.start());
  CHECK_THAT(error_of(box.stop()).message, Contains("'stopping' is not defined"));
  CHECK(must(box.status()) == Status::stopped);
  must(box.destroy());
}

}  // namespace
}  // namespace hutch::test
