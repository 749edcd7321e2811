#include <engine/private_engine.hpp>
#include <mock/mock_server.hpp>

#include <hutch/hutch.hpp>
#include <hutch/providers/docker/demux.hpp>
#include <hutch/providers/docker/engine.hpp>
#include <hutch/providers/docker/wire/frames.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

#include "engine_client.hpp"

using namespace hutch;
using namespace hutch::test;
using Catch::Contains;

TEST_CASE("a container has no capabilities, no new privileges and no network") {
  auto options = engine().options();
  options.user = "1234:1234";
  options.env = {{"TOKEN", "secret"}};
  const auto runtime = runtime_with(options);
  const auto run = must(must(runtime.sandbox("s")).exec({.shell = R"(
    grep -E 'CapBnd|NoNewPrivs' /proc/self/status; ls /sys/class/net; id -u
    touch mine && pwd; echo $FROM_IMAGE $TOKEN)"}));
  CHECK(run.out == "CapBnd:\t0000000000000000\nNoNewPrivs:\t1\nlo\n1234\n/home/user\nyes secret\n");
  const auto id = docker_says({"ps", "-q"});
  CHECK_THAT(docker_says({"inspect", id.substr(0, 12)}), !Contains("secret"));
}

TEST_CASE("a restarted program reconnects, and other containers are left alone") {
  const auto foreign =
      docker_says({"create", "--label", "hutch.id=s", "hutch-busybox", "true"}).substr(0, 12);
  const auto images = docker_says({"images", "-aq"});
  const TemporaryDirectory directory;
  auto options = engine().options();
  {
    const auto runtime = runtime_with(options, directory / "state");
    must(must(runtime.sandbox("s")).files().write("/kept", "yes"));
  }
  CHECK(docker_says({"ps", "-q"}).empty());

  // New limits need a new container, which takes the files along.
  options.limits.pids = GENERATE(as<std::optional<std::uint32_t>>{}, std::nullopt, 100);
  const auto runtime = runtime_with(options, directory / "state");
  const auto box = must(runtime.sandbox("s"));
  CHECK(must(box.start()).outcome == StartOutcome::connected);
  CHECK(must(box.exec({.shell = "cat /kept; echo $FROM_IMAGE"})).out == "yesyes\n");
  must(box.destroy());
  CHECK(docker_says({"ps", "-aq"}) == foreign + "\n");
  CHECK(docker_says({"images", "-aq"}) == images);
  docker_says({"rm", foreign});
}

TEST_CASE("a command that stops the guest holds up nothing, and one that kills it loses the run") {
  const auto runtime = runtime_with(engine().options());
  const auto box = must(runtime.sandbox("s"));
  const std::string guest = "$(cut -d' ' -f4 /proc/$PPID/stat)";
  must(box.exec({.shell = "touch kept; kill -STOP " + guest}));
  CHECK(must(must(box.spawn({.shell = "sleep 100"})).kill()));
  CHECK(error_of(box.exec({.shell = "kill -KILL " + guest + "; sleep 100"})).code ==
        Errc::sandbox_lost);
  CHECK(must(box.exec({.shell = "ls"})).out == "kept\n");
}

TEST_CASE("a planted symlink, a setuid file or the state directory fails a mount") {
  const TemporaryDirectory directory;
  directory.write("work/sub/file", "");
  directory.write("secret/file", "");
  std::filesystem::permissions(directory.write("tools/su", ""), std::filesystem::perms{04755});
  auto options = engine().options();
  options.mounts = {{directory / "work", "/work"},
                    {directory / "work/sub", "/sub"},
                    {directory / "tools", "/tools"},
                    {directory.path(), "/all", true}};
  const auto runtime = runtime_with(options, directory / "state");
  const auto box = must(runtime.sandbox("s"));
  CHECK(must(box.exec({.shell = "mv /work/sub /work/old && ln -s ../secret /work/sub"})).ok());
  must(box.stop());
  std::vector<std::string_view> statuses;
  for (const auto& state : must(box.start()).mounts) {
    statuses.push_back(to_string(state.status));
  }
  CHECK(statuses == std::vector<std::string_view>{"mounted", "failed", "failed", "failed"});
  CHECK(must(box.exec({.shell = "find /sub /tools /all -mindepth 1"})).out.empty());
  must(box.destroy());
}

TEST_CASE("no start deletes an image's volume, and no checkpoint changes the image") {
  const auto source = docker_says({"create", "hutch-busybox", "true"}).substr(0, 12);
  docker_says({"commit", "-c", "VOLUME /data", source, "with-volume"});
  docker_says({"rm", source});
  const Runtime runtime{{.sandbox = [](const SessionContext& session) {
    return docker_sandbox({.image = session.profile, .host = engine().host()});
  }}};
  const TemporaryDirectory directory;
  const auto box = must(runtime.sandbox("s", {.profile = "with-volume"}));
  must(box.files().write("/data/kept", "yes"));
  must(box.stop());
  must(box.add_mount({directory.path(), "/new"}));
  CHECK_THAT(error_of(box.start()).message, Contains("volumes"));
  must(box.remove_mount("/new"));
  CHECK(must(box.files().read("/data/kept")) == "yes");

  must(box.snapshot("saved"));
  const auto other = runtime.sandbox("other", {.profile = "hutch-busybox", .checkpoint = "saved"});
  CHECK_THAT(error_of(other).message, Contains("needs the image 'with-volume'"));
}

TEST_CASE("an engine that dies mid-command is a typed error that names it") {
  PrivateEngine mortal_engine;
  const auto runtime = runtime_with(mortal_engine.options());
  const auto box = must(runtime.sandbox("s"));
  const auto process = must(box.spawn({.shell = "sleep 100"}));
  mortal_engine.kill();
  const auto error = error_of(process.wait());
  CHECK(error.code == Errc::sandbox_lost);
  CHECK_THAT(error.message, Contains("Docker engine"));
  CHECK_THAT(error_of(box.start()).message, Contains("Cannot reach the Docker engine"));
}

TEST_CASE("what is missing or cannot be enforced is a typed error that names the cause") {
  const TemporaryDirectory directory;
  const auto no_engine = start_error({.host = "unix://" + (directory / "absent.sock").string()});
  CHECK(no_engine.code == Errc::isolation_unavailable);
  CHECK_THAT(no_engine.message, Contains("absent.sock") && Contains("DOCKER_HOST"));
  const auto engineless = runtime_with({.host = "unix://" + (directory / "absent.sock").string()});
  must(must(engineless.sandbox("never started")).destroy());
  CHECK(start_error({.host = "ssh://somewhere"}).code == Errc::invalid_config);

  auto options = engine().options();
  options.image = "127.0.0.1:1/absent";
  const auto no_image = start_error(options);
  CHECK(no_image.cause == Errc::not_found);
  CHECK_THAT(no_image.message, Contains("'127.0.0.1:1/absent' is missing"));

  options = engine().options();
  options.runtime = "absent-runtime";
  CHECK_THAT(start_error(options).message, Contains("absent-runtime"));

  options = engine().options();
  options.limits.disk = 1 << 30;
  CHECK(start_error(options).code == Errc::isolation_unavailable);
  CHECK(docker_says({"ps", "-aq"}).empty());
}

TEST_CASE("a missing image is pulled with progress, and a discarded limit fails the start") {
  std::atomic<bool> pulled = false;
  const MockServer mock{[&](const MockRequest& request, const MockPeer& peer) {
    if (request.target == "/images/create?fromImage=some%2Fimage%3Alatest") {
      pulled = true;
      peer.reply(200,
                 R"({"status":"Downloading","id":"a","progressDetail":{"current":1,"total":10}})"
                 "\r\n"
                 R"({"status":"Downloading","id":"b","progressDetail":{"current":2,"total":20}})"
                 "\r\n");
    } else if (request.target != "/containers/create") {
      peer.reply(pulled ? 200 : 404, R"({"message":"No such image"})");
    } else {
      peer.reply(201, R"({"Id":"c","Warnings":["No memory controller. Limitation discarded."]})");
    }
  }};
  std::vector<std::pair<int, int>> progress;
  const auto error = start_error({.image = "some/image",
                                  .host = "tcp" + mock.url().substr(4),
                                  .on_pull = [&](const Progress& step) {
                                    progress.emplace_back(step.bytes_done, step.bytes_total);
                                  }});
  CHECK(progress == std::vector<std::pair<int, int>>{{1, 10}, {3, 30}, {0, 0}});
  CHECK(error.code == Errc::isolation_unavailable);
  CHECK_THAT(error.message, Contains("No memory controller"));
}

TEST_CASE("a failed pull is reported in the engine's words, and a full disk as such") {
  const auto [event, cause] = GENERATE(table<std::string, Errc>(
      {{R"({"errorDetail":{"message":"layer: unknown"}})", Errc::not_found},
       {R"({"error":"layer: unknown"})", Errc::not_found},
       {R"({"errorDetail":{"message":"layer: no space left on device"},"error":"old"})",
        Errc::resource_exhausted}}));
  const MockServer mock{[line = event + "\r\n"](const MockRequest& request, const MockPeer& peer) {
    request.method == "POST" ? peer.reply(200, line) : peer.reply(404, "{}");
  }};
  const auto error = start_error({.host = "tcp" + mock.url().substr(4)});
  CHECK(error.cause.value_or(error.code) == cause);
  CHECK_THAT(error.message, Contains("says: layer: "));
}

TEST_CASE("an engine with no pids controller runs with a warning, unless a limit was asked for") {
  const PrivateEngine lacking{"pids"};
  if (docker_says({"info", "--format", "{{.PidsLimit}}"}, lacking) == "true\n") {
    WARN("Left out, as only cgroup v1 lets one controller be hidden");
    return;
  }
  auto options = lacking.options();
  std::atomic<bool> warned = false;
  const Runtime runtime{{.sandbox = [=](const SessionContext&) { return docker_sandbox(options); },
                         .log =
                             [&](const LogRecord& record) {
                               if (record.message.find("no pids") != std::string::npos) {
                                 warned = record.level == LogLevel::warning;
                               }
                             }}};
  CHECK(must(must(runtime.sandbox("s")).exec({.shell = "echo ran"})).out == "ran\n");
  CHECK(warned);

  options.limits.pids = 100;
  const auto error = start_error(options);
  CHECK(error.code == Errc::isolation_unavailable);
  CHECK_THAT(error.message, Contains("PIDs limit"));
}

TEST_CASE("frames survive any split, and garbage is refused") {
  const Launch sent{{.argv = {"a", ""}, .env = {{"K", ""}}, .terminal = TerminalSize{1, 2}}, true};
  const auto frame = docker::encode(docker::launch_frame(docker::Kind::run, 7, sent));
  const auto stream =
      std::string{"\2\0\0\0\0\0\0\2no\1\0\0\0\0\0\0", 17} + static_cast<char>(frame.size()) + frame;
  docker::Demux demux;
  docker::FrameReader reader;
  for (const char& byte : stream) {
    CHECK_FALSE(must(reader.next()));
    demux.feed({&byte, 1}, [&](bool out, std::string_view data) { reader.feed(out ? data : ""); });
  }
  const auto arrived = docker::launch_in(must(reader.next()).value());
  CHECK(arrived.command.argv == sent.command.argv);
  CHECK(arrived.command.env == sent.command.env);
  CHECK(arrived.command.terminal->rows == 2);

  reader.feed(std::string(100, '\xff'));
  CHECK(error_of(reader.next()).code == Errc::sandbox_lost);
}
