#include <support/temporary_directory.hpp>

#include "subject.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;

/// Lists what `make_tree` makes, with modes, times and links. Not every file system counts the
/// links of a directory.
constexpr const char* list_tree =
    "cd tree; find . | sort | while read -r p; do stat -c '%N %F %a %Y' \"$p\";"
    "[ -d \"$p\" ] || stat -c %h \"$p\"; done; cat file";

constexpr const char* make_tree =
    "mkdir -p tree/empty tree/shut; cd tree; echo text > file; chmod 640 file; ln file second;"
    "ln -s /etc/passwd link; mkfifo fifo; echo > ./'-a \"b'; chmod 500 shut;"
    "touch -d '2001-02-03 04:05:06' file empty";

std::string content_of(const Sandbox& sandbox, const std::string& path = "file") {
  const auto content = sandbox.files().read(path);
  return content ? *content : std::string{to_string(content.error().code)};
}

TEST_CASE_METHOD(Contract, "a checkpoint outlives its sandbox and seeds new ones",
                 "[checkpoints][files]") {
  must(box.files().write("file", "saved"));
  const CheckpointInfo made = must(box.snapshot("first")).checkpoint.value();
  CHECK(made.session == "contract");
  CHECK(made.uid == box.uid());
  CHECK(made.size > 0);
  must(box.files().write("file", "later"));
  must(box.destroy());
  const Sandbox seeded = must(runtime.sandbox("seeded", {.checkpoint = "first"}));
  CHECK(content_of(seeded) == "saved");
  must(seeded.files().write("file", "own"));
  must(seeded.stop());
  CHECK(content_of(seeded) == "own");
  const Sandbox other = must(runtime.sandbox("other", {.checkpoint = "first"}));
  CHECK(content_of(other) == "saved");
  must(runtime.checkpoints().remove("first"));
  CHECK(content_of(other) == "saved");
}

TEST_CASE_METHOD(Contract, "checkpoints of any name are listed oldest first, and removed",
                 "[checkpoints]") {
  std::vector<std::string> names{"with space", "-dash", "q'\"\n",
                                 "../..",      "имя",   std::string(256, 'x')};
  for (const std::string& name : names) {
    must(box.snapshot(name));
  }
  names.push_back(must(box.snapshot()).checkpoint.value().name);
  const Checkpoints checkpoints = runtime.checkpoints();
  for (const std::string& name : names) {
    CHECK(must(checkpoints.list()).front().name == name);
    CHECK(must(checkpoints.info(name)).name == name);
    CHECK(error_of(box.snapshot(name)).code == Errc::already_exists);
    must(checkpoints.remove(name));
    CHECK(error_of(checkpoints.remove(name)).code == Errc::not_found);
  }
  CHECK(error_of(box.snapshot(std::string(257, 'x'))).code == Errc::invalid_argument);
  CHECK(must(checkpoints.list()).empty());
}

TEST_CASE_METHOD(Contract, "a restore brings back the checkpoint's files and no others",
                 "[checkpoints][files]") {
  must(box.files().write("file", "saved"));
  must(box.snapshot("good"));
  for (int round = 0; round < 2; ++round) {
    must(box.files().write("file", "later"));
    must(box.files().write("extra", "later"));
    CHECK(error_of(box.restore("missing")).code == Errc::not_found);
    CHECK(content_of(box) == "later");
    must(box.restore("good"));
    CHECK(content_of(box) == "saved");
    CHECK(content_of(box, "extra") == "not_found");
  }
}

TEST_CASE_METHOD(Contract, "a missing checkpoint seeds no empty sandbox", "[checkpoints]") {
  const auto started =
      runtime.sandbox("seeded", {.checkpoint = "missing"}).and_then([](const Sandbox& seeded) {
        return seeded.start();
      });
  CHECK_THAT(error_of(started).message, Contains("no checkpoint named 'missing'"));
}

TEST_CASE_METHOD(Contract, "a fork and its source never see each other's writes",
                 "[checkpoints][files]") {
  must(box.files().write("file", "shared"));
  const Sandbox fork = must(box.fork("fork"));
  must(box.files().write("file", "source"));
  must(fork.files().write("added", "fork"));
  CHECK(content_of(fork) == "shared");
  CHECK(content_of(box, "added") == "not_found");
  CHECK(error_of(box.fork("fork")).code == Errc::already_exists);
  must(box.destroy());
  CHECK(content_of(must(fork.fork()), "added") == "fork");
  CHECK(must(runtime.checkpoints().list()).empty());
}

TEST_CASE_METHOD(Contract, "each of many forks has files of its own", "[checkpoints][files]") {
  must(box.files().write("file", "shared"));
  for (const Sandbox& fork : must(box.fork_many(2))) {
    CHECK(content_of(fork) == "shared");
    must(fork.files().write("file", "own"));
  }
}

TEST_CASE_METHOD(Contract, "a diff tells what has changed since a checkpoint, or is refused",
                 "[checkpoints][files]") {
  must(box.files().write("file", "saved"));
  must(box.snapshot("before"));
  must(box.files().write("file", "later"));
  if (const auto changes = box.diff("before")) {
    CHECK(changes->entries == std::vector<Change>{{.path = must(box.files().stat("file")).path}});
  } else {
    CHECK(changes.error().feature == "diff");
  }
}

TEST_CASE_METHOD(Contract, "a fork keeps modes, links and times", "[checkpoints][unix]") {
  output_of(std::string{make_tree});
  CHECK(output_of(must(box.fork()), list_tree) == output_of(list_tree));
}

TEST_CASE_METHOD(Contract, "a fork keeps holes and hard links, in files of its own",
                 "[checkpoints][exact][unix]") {
  output_of(std::string{make_tree} + "; truncate -s 1G ../sparse");
  const Sandbox fork = must(box.fork());
  CHECK(output_of(fork, "stat -c '%s %b' sparse") == "1073741824 0\n");
  CHECK(output_of(fork, "echo fork >> tree/file; cat tree/second") == "text\nfork\n");
  CHECK(output_of("echo source >> tree/file; cat tree/second") == "text\nsource\n");
}

TEST_CASE_METHOD(Contract, "a snapshot keeps processes, and a restore ends them",
                 "[checkpoints][processes][pause][unix]") {
  const Process sleeper = must(box.spawn({.argv = {"sleep", "1000"}}));
  must(box.snapshot("running"));
  CHECK(must(box.processes()).at(0).running);
  CHECK(must(box.status()) == Status::running);
  must(box.pause());
  must(box.snapshot("paused"));
  CHECK(must(box.status()) == Status::paused);
  must(box.restore("running"));
  CHECK(must(sleeper.wait()).ending == Ending::killed);
}

TEST_CASE_METHOD(Contract, "a checkpoint of a running sandbox shows one moment",
                 "[checkpoints][processes][pause][unix]") {
  // The two files lie far apart in any order of copying, and never differ by more than a line.
  output_of("mkdir a m z; touch a/log; for n in $(seq 200); do : > m/$n; done; touch z/log");
  must(box.spawn(
      {.shell = "n=0; while [ $((n += 1)) -lt 2000000 ]; do echo >> a/log; echo >> z/log; done"}));
  output_of("until [ -s z/log ]; do sleep 0.01; done");
  for (int round = 0; round < 4; ++round) {
    const std::string lead =
        output_of(must(box.fork()), "echo $(($(wc -c < a/log) - $(wc -c < z/log)))");
    CHECK((lead == "0\n" || lead == "1\n"));
  }
}

TEST_CASE_METHOD(Contract, "checkpoints neither hold nor change what is in a mount",
                 "[checkpoints][mounts][unix]") {
  const TemporaryDirectory host;
  host.write("file", "before");
  must(box.add_mount({.host = host.path(), .guest = "/tmp/mounted"}));
  CHECK(output_of("cat /tmp/mounted/file") == "before");
  must(box.snapshot("mounted"));
  host.write("file", "after");
  must(box.restore("mounted"));
  CHECK(output_of("cat /tmp/mounted/file") == "after");
  CHECK(content_of(must(runtime.sandbox("seeded", {.checkpoint = "mounted"})),
                   "/tmp/mounted/file") == "not_found");
}

TEST_CASE_METHOD(Contract, "a hostile tree stops neither a fork nor a destroy",
                 "[checkpoints][exact][unix]") {
  output_of(
      "mkdir shut; echo secret > shut/file; ln -s / root; mkfifo fifo; chmod 0 shut/file shut;"
      "long=$(printf 'nest/%.0s' $(seq 400)); mkdir deep;"
      "for n in 1 2 3 4; do mkdir -p new/$long; mv deep new/$long; mv new deep; done");
  const Sandbox fork = must(box.fork());
  CHECK(output_of(fork, "stat -c %a shut; chmod 700 shut shut/file; cat shut/file") ==
        "0\nsecret\n");
  must(fork.destroy());
  must(box.destroy());
}

TEST_CASE_METHOD(Contract, "a checkpoint moves to another runtime as a file",
                 "[checkpoints][files]") {
  const TemporaryDirectory host;
  const auto file = host / "-an 'odd'\nимя.tar.zst";
  must(box.files().write("file", std::string(1 << 20, 'x')));
  must(box.snapshot("saved"));
  std::uint64_t exported = 0;
  const auto note = [&](const Progress& progress) { exported = progress.bytes_done; };
  must(runtime.checkpoints().export_to("saved", file, {.on_progress = note}));
  CHECK(exported >= 1 << 20);

  const Runtime other{{.sandbox = subject().provider}};
  const Checkpoints checkpoints = other.checkpoints();
  CHECK(error_of(checkpoints.import_from(file, "", {.max_bytes = 1 << 19})).code ==
        Errc::resource_exhausted);
  std::stop_source stop;
  stop.request_stop();
  CHECK(error_of(checkpoints.import_from(file, "", {.stop = stop.get_token()})).code ==
        Errc::cancelled);
  CHECK(must(checkpoints.import_from(file)).name == "saved");
  CHECK(must(checkpoints.import_from(file, "renamed")).name == "renamed");
  const Sandbox seeded = must(other.sandbox("seeded", {.checkpoint = "renamed"}));
  CHECK(content_of(seeded).size() == 1 << 20);
  must(seeded.files().write("file", "its own now"));
}

}  // namespace
}  // namespace hutch::test
