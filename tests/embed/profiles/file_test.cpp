#include <cstdlib>
#include <fstream>
#include <random>

#include <hutch/embed/profiles/profiles.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

namespace hutch::test {
namespace {

using Catch::Contains;
using Catch::StartsWith;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

const std::string sample = R"(sandbox = "build"

[hosts]
python = ["files.example.org:443", "*.example.net"]

[profiles.build]
memory = "512M"
pids = 128
cpus = 1.5
disk = 1234567
allow = ["@python", "example.org:443"]
mounts = ["/srv/a:b:/data:ro", { host = "/srv/out", guest = "~/out" }]
env = { CI = true, "odd name" = "é \"😀\"" }
working_directory = "~/work"
on_start = """
mkdir -p work
cd work"""
idle = "90s"
on_idle = "pause"
lifetime = "2h"
public_ports = true

[profiles.calc]
provider = "monty"
timeout = "5s"
type_check = true
)";

std::string toml_of(const std::string& text) {
  return to_toml(*must(Profiles::parse(text)).default_profile());
}

std::string complaint(const std::string& text) {
  const auto error = error_of(Profiles::parse(text));
  CHECK(error.code == Errc::invalid_config);
  return error.message;
}

// The complaint about line 2 of a profile.
std::string complaint_in_profile(const std::string& lines) {
  auto message = complaint("[profiles.a]\n" + lines);
  CHECK_THAT(message, StartsWith("<config>:2: "));
  return message;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST_CASE("a file gives its profiles") {
  const auto profiles = must(Profiles::parse(sample));
  const auto& build = *profiles.default_profile();
  CHECK(build.provider == "local");
  CHECK(build.limits == Limits{.memory = 512 << 20, .pids = 128, .cpus = 1.5, .disk = 1234567});
  CHECK(build.allow == HostRules{"files.example.org:443", "*.example.net", "example.org:443"});
  CHECK(build.mounts ==
        std::vector<Mount>{{"/srv/a:b", "/data", true}, {"/srv/out", "/home/user/out"}});
  CHECK(build.env == Env{{"CI", "true"}, {"odd name", "é \"😀\""}});
  CHECK(build.working_directory == "/home/user/work");
  CHECK(build.on_start == "mkdir -p work\ncd work");
  CHECK(build.expiry.idle == 90s);
  CHECK(build.expiry.on_idle == ExpiryAction::pause);
  CHECK(build.expiry.lifetime == 2h);
  CHECK(build.public_ports);
  CHECK(profiles.find("calc")->monty.timeout == 5s);
  CHECK(profiles.find("calc")->monty.type_check);
  CHECK(profiles.names() == std::vector<std::string>{"build", "calc", "files", "local", "monty"});
}

TEST_CASE("a profile's TOML reads back as the same profile, without the proxy's password") {
  const auto before = *must(Profiles::parse(sample)).default_profile();
  const auto after = *must(Profiles::parse(to_toml(before))).find("build");
  CHECK(after.limits == before.limits);
  CHECK(after.env == before.env);
  CHECK(after.mounts == before.mounts);
  CHECK(after.on_start == before.on_start);
  CHECK(to_toml(after) == to_toml(before));
  CHECK_THAT(toml_of("[profiles.local]\nupstream_proxy = 'http://me:secret@127.0.0.1:3128'"),
             Contains("@127.0.0.1:3128") && !Contains("secret"));
}

TEST_CASE("the default is local, a provider's name is a profile, and none disables") {
  CHECK(must(Profiles::parse("")).default_profile()->provider == "local");
  const std::string name = GENERATE("monty", "docker", "e2b", "host", "files");
  CHECK(must(Profiles::parse("sandbox = '" + name + "'")).default_profile()->provider == name);
  CHECK(must(Profiles::parse("[profiles." + name + "]")).find(name)->provider == name);
  const auto none = must(Profiles::parse("sandbox = 'none'"));
  CHECK(none.default_profile() == nullptr);
  CHECK_FALSE(none.callback());
}

TEST_CASE("a sandbox table is told what became of the fleet-style keys") {
  const std::string table = GENERATE("\n[sandbox]\nmachine = 'x'", "\nsandbox = { workdir = '/' }");
  CHECK_THAT(complaint(table), StartsWith("<config>:2: ") && Contains("[profiles.build]") &&
                                   Contains("'machine' is now the profile's 'provider'") &&
                                   Contains("'workdir' belongs to the provider") &&
                                   Contains("'maxSandboxes' is gone because there is no pool"));
}

TEST_CASE("a sandbox that is no name gets an example") {
  const std::string value = GENERATE("true", "false", "3", "0.5", "['local']", "2020-01-01");
  CHECK_THAT(complaint("\n\nsandbox = " + value), StartsWith("<config>:3: ") &&
                                                      Contains("must name a profile") &&
                                                      Contains("sandbox = \"local\""));
}

TEST_CASE("an unknown name gets the nearest valid one") {
  CHECK_THAT(complaint("sandbx = 'local'"),
             StartsWith("<config>:1: ") && Contains("mean 'sandbox'"));
  CHECK_THAT(complaint("[profile.a]"), StartsWith("<config>:1: ") && Contains("mean 'profiles'"));
  CHECK_THAT(complaint("sandbox = 'biuld'\n[profiles.build]"),
             StartsWith("<config>:1: unknown profile") && Contains("mean 'build'"));
  CHECK_THAT(complaint_in_profile("provider = 'dokcer'"), Contains("mean 'docker'"));
  CHECK_THAT(complaint_in_profile("memroy = '1G'"), Contains("mean 'memory'"));
  CHECK_THAT(complaint_in_profile("mem = '1G'"), Contains("mean 'memory'"));
  CHECK_THAT(complaint_in_profile("workdir = '/'"), Contains("mean 'working_directory'"));
  CHECK_THAT(complaint_in_profile("limits = { cpu = 1 }"),
             Contains("limit 'cpu'. Did you mean 'cpus'"));
  CHECK_THAT(complaint_in_profile("on_idle = 'paus'"), Contains("mean 'pause'"));
  CHECK_THAT(complaint_in_profile("mounts = [{ hots = '/' }]"), Contains("mean 'host'"));
  CHECK_THAT(complaint_in_profile("allow = '@pyhton'\n[hosts]\npython = []\nnode = []"),
             Contains("mean 'python'"));
}

TEST_CASE("a name that only looks like a valid one gets that one, and the cause") {
  const std::string typed = GENERATE("ｂｕｉｌｄ", "ＢＵＩＬＤ", "ｂｉｕｌｄ",
                                     "build\u00a0\u200b\u3000", "bu\u0456ld", "büild");
  CHECK_THAT(complaint("sandbox = '" + typed + "'\n[profiles.build]"),
             Contains("not ASCII. Did you mean 'build'?"));
  CHECK_THAT(complaint_in_profile("'ｍｅｍｏｒｙ' = '1G'"),
             Contains("not ASCII. Did you mean 'memory'?"));
}

TEST_CASE("a name that is like no valid one gets the choices and no guess") {
  const std::string typed = GENERATE("web", "x", "production", "ビルド", "firecracker");
  CHECK_THAT(complaint("sandbox = '" + typed + "'\n[profiles.build]"),
             Contains(". The choices are: ") && Contains("build") && !Contains("Did you mean"));
  CHECK_THAT(complaint_in_profile("'" + typed + "' = 1"),
             Contains(". A profile of 'local' takes: ") && !Contains("Did you mean"));
}

TEST_CASE("a bad or misplaced value is refused at its line, with the way to write it") {
  const auto [line, advice] = GENERATE(table<std::string, std::string>({
      {"memory = 512M", "memory = \"512M\""},
      {"memory = 512", "\"512M\""},
      {"memory = '1,5G'", "not a size"},
      {"memory = 0", "more than zero"},
      {"pids = -1", "above zero"},
      {"pids = 99999999999", "above zero"},
      {"cpus = nan", "above zero"},
      {"idle = 'soon'", "not a duration"},
      {"allow = ['https://example.org/']", "bad 'allow'"},
      {"mounts = ['/a']", "HOST:GUEST"},
      {"mounts = ['/a:/b:readonly']", "HOST:GUEST:ro"},
      {"mounts = ['/a:/b', '/c:/b']", "two mounts"},
      {"mounts = ['$HOME/a:/b']", "not expanded"},
      {"mounts = ['C:\\src:/b']", "Windows"},
      {"mounts = [\"C:\\src:/b\"]", "single quotes"},
      {"cgroup = '~other/a'", "which home"},
      {"env = ['A']", "NAME=VALUE"},
      {"env = { 'A=B' = 'c' }", "bad 'env'"},
      {"on_start = ['a']", "must be text"},
      {"public_ports = True", "lower case"},
      {"public_ports = 'maybe'", "true or false"},
      {"upstream_proxy = 'socks5://a'", "proxy"},
      {"provider = “local”", "curly quotes"},
      {"provider: local", "TOML"},
      {"; note", "#"},
      {"```", "Markdown fence"},
      {"provider = 'ｌｏｃａｌ'", "not ASCII"},
      {"sandbox = 'a'", "above the first"},
      {"runtime = 'runsc'", "'runtime' does not apply to the provider 'local', only to: docker"},
      {"allow = ['*']\nprovider = 'monty'", "does not apply to the provider 'monty'"},
      {"on_idle = 'pause'\nprovider = 'monty'", "cannot pause"},
  }));
  CHECK_THAT(complaint_in_profile(line), Contains(advice));
}

TEST_CASE("an unquoted accented letter is refused") {
  CHECK_THAT(complaint("sandbox = 1é"), StartsWith("<config>:1: "));
}

TEST_CASE("a key with endless parts is refused") {
  std::string text = "\n";
  for (int part = 0; part < 200'000; ++part) {
    text += "a.";
  }
  CHECK_THAT(complaint(text + "a = 1"), StartsWith("<config>:2: ") && Contains("dots"));
}

TEST_CASE("a key or a profile that is given twice is refused") {
  CHECK_THAT(complaint("[profiles.a]\n[profiles.A]"),
             StartsWith("<config>:2: ") && Contains("twice"));
  CHECK_THAT(complaint("[profiles.a]\nonStart = 'a'\non_start = 'b'"),
             Contains(":3: 'on_start' is given twice"));
  CHECK_THAT(complaint("[profiles.a]\npids = 1\nlimits.pids = 2"),
             Contains(":3: 'pids' is given twice"));
  CHECK_THAT(complaint("memory = '1G'"), Contains("belongs in a profile"));
}

TEST_CASE("a file means the same however it was saved or spelled") {
  const auto expected = toml_of(sample);
  CHECK(toml_of("\xef\xbb\xbf" + sample) == expected);
  const auto [from, to] = GENERATE(table<std::string, std::string>({
      {"\n", "\r\n"},
      {"\n", "\r"},
      {"\"512M\"", "' 512 MiB '"},
      {"\"512M\"", "'0.5g'"},
      {"memory =", "Limits.Memory ="},
      {"\"90s\"", "'1.5 minutes'"},
      {"\"build\"", "' BUILD '"},
      {"on_idle = \"pause\"", "onIdle = 'Pause'\nPROVIDER = 'Local '"},
      {"[profiles", "  [ Profiles"},
  }));
  CHECK(toml_of(replaced(sample, from, to)) == expected);
}

TEST_CASE("UTF-16 is read, and other encodings are named as the cause") {
  const std::u16string text = u"[profiles.local]\r\ninstructions = 'é€😀'\r\n";
  const bool big_endian = GENERATE(false, true);
  for (const auto& bytes : {utf16(text, big_endian), utf16(u"\ufeff" + text, big_endian)}) {
    CHECK(must(Profiles::parse(bytes)).default_profile()->instructions == "é€😀");
    CHECK_THAT(complaint(bytes + 'x'), Contains("Save the file as UTF-8"));
  }
  const auto lone_surrogate = text + u"# " + char16_t{0xd800} + u"\r\n";
  CHECK_THAT(complaint(utf16(lone_surrogate, big_endian)), Contains(":3: this is neither UTF-8"));
  CHECK_THAT(complaint_in_profile("# caf\xe9"), Contains("Save the file as UTF-8"));
}

TEST_CASE("a file's paths start at its directory or the home, and need not exist") {
  const TemporaryDirectory temporary;
  const auto folder = temporary / "my config";
  const auto file = folder / "hutch.toml";
  CHECK_THAT(error_of(Profiles::load(file)).message,
             Contains(file.string()) && Contains("No such file"));
  fs::create_directory(folder);
  CHECK(error_of(Profiles::load(folder)).code == Errc::invalid_config);
  std::ofstream{file} << "[profiles.local]\nmounts = ['./my src:/src', '~/data:/data']\n";
  ::setenv("HOME", "/home/someone", 1);
  const auto mounts = must(Profiles::load(file)).default_profile()->mounts;
  CHECK(mounts == std::vector<Mount>{{folder / "my src", "/src"}, {"/home/someone/data", "/data"}});
  std::ofstream{file, std::ios::app} << "pid = 1";
  CHECK_THAT(error_of(Profiles::load(file)).message, StartsWith(file.string() + ":3: "));
  CHECK_THAT(error_of(Profiles::load("/dev/zero")).message, Contains("1 MiB"));
}

TEST_CASE("a damaged file is read, or refused with its line") {
  const std::vector<std::string> pieces{"[", "]", "{", "}",  "=", "\"",     "'",      "\n",
                                        ".", ",", "#", "\\", "é", "\u3001", "\u2060", "\u00a0",
                                        "1", "-", ":", "T",  "@", "~"};
  std::mt19937 random{4};
  for (int round = 0; round < 1000; ++round) {
    auto text = sample;
    for (auto edits = 1 + random() % 3; edits > 0; --edits) {
      text.replace(random() % text.size(), random() % 3, pieces[random() % pieces.size()]);
    }
    if (const auto profiles = Profiles::parse(text); !profiles) {
      INFO(text);
      REQUIRE_THAT(profiles.error().message, StartsWith("<config>:") && !StartsWith("<config>:0"));
    }
  }
}

}  // namespace
}  // namespace hutch::test
