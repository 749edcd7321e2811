#include <optional>

#include <fmt/core.h>

#include <hutch/embed/templates/templates.hpp>
#include <hutch/hutch.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>
#include <support/images.hpp>

namespace hutch::test {
namespace {

using Catch::Contains;

/// The template "box" has an edition, which its file /edition names.
struct WithVersions {
  TemporaryDirectory base;
  Templates templates{base / "templates"};
  std::optional<Runtime> runtime;
  std::filesystem::path shared_checkpoints;

  WithVersions() { host_shell(base.path(), image_tools + "busybox_root root"); }

  TemplateInfo publish(const std::string& edition, const std::string& name = "box") const {
    host_shell(base.path(), "printf " + edition + " > root/edition; touch -d @5 root/edition");
    return must(templates.import_from(base / "root", name, {.replace = true}));
  }

  void restart(const char* state = "state") {
    runtime.reset();
    runtime.emplace(RuntimeOptions{.sandbox =
                                       [this](const SessionContext& /*session*/) {
                                         return local_sandbox(
                                             {.template_name = "box",
                                              .template_directory = base / "templates"});
                                       },
                                   .state_directory = *state != '\0' ? base / state : "",
                                   .checkpoint_directory = shared_checkpoints});
  }

  Sandbox open(const std::string& session, const std::string& checkpoint = {}) {
    if (!runtime) {
      restart();
    }
    return must(runtime->sandbox(session, {.checkpoint = checkpoint}));
  }

  static std::string edition_of(const Sandbox& box) { return must(box.files().read("/edition")); }

  std::size_t versions() const { return must(templates.list({.old_versions = true})).size(); }
};

TEST_CASE_METHOD(WithVersions,
                 "sessions and their copies keep their version when the name is replaced") {
  publish("one");
  // The later ones get spares.
  const std::vector<Sandbox> boxes{open("a"), open("b"), open("c"), open("d")};
  for (const Sandbox& box : boxes) {
    must(box.start());
  }
  must(boxes.back().snapshot("saved"));
  must(runtime->checkpoints().export_to("saved", base / "archive"));
  publish("two");
  CHECK(edition_of(boxes.front()) == "one");
  CHECK(edition_of(must(boxes.front().fork())) == "one");
  CHECK(edition_of(open("new")) == "two");
  restart();
  must(templates.prune());
  must(runtime->checkpoints().import_from(base / "archive", "imported"));
  for (const Sandbox& box : {open("a"), open("d"), open("e", "saved"), open("f", "imported")}) {
    CHECK(edition_of(box) == "one");
  }
  CHECK(edition_of(open("new")) == "two");
  must(open("new").restore("saved"));
  CHECK(edition_of(open("new")) == "one");
}

TEST_CASE_METHOD(WithVersions, "an old version goes with the last sandbox that needs it") {
  const TemplateInfo old = publish("one");
  must(open("s").start());
  restart();
  publish("two");
  const auto listed = must(templates.list({.old_versions = true}));
  REQUIRE(listed.size() == 2);
  CHECK((listed[0].current && !listed[1].current && listed[1].version == old.version));
  CHECK(must(templates.list()).size() == 1);
  must(open("s").destroy());
  CHECK(eventually([&] { return !std::filesystem::exists(old.layers.front()); }));
  CHECK(versions() == 1);
}

TEST_CASE_METHOD(WithVersions, "a checkpoint alone keeps its version, wherever it is stored") {
  if (GENERATE(false, true)) {
    shared_checkpoints = base / "shared";
  }
  restart(GENERATE("state", ""));
  publish("one");
  must(open("s").start());
  must(open("s").snapshot("saved"));
  must(open("s").destroy());
  publish("two");
  const Sandbox seeded = open("seeded", "saved");
  CHECK(edition_of(seeded) == "one");
  must(seeded.destroy());
  must(runtime->checkpoints().remove("saved"));
  CHECK(eventually([&] { return templates.prune() && versions() == 1; }));
}

TEST_CASE_METHOD(WithVersions, "a state directory keeps its versions until it is deleted") {
  publish("one");
  for (const char* state : {"first", "second", ""}) {
    restart(state);
    must(open("s").start());
  }
  runtime.reset();
  CHECK(host_shell(base / "templates/used-by", "ls | wc -l") == "2\n");
  publish("two");
  for (const char* state : {"first", "second"}) {
    CHECK(versions() == 2);
    std::filesystem::rename(base / state, base / (std::string{state} + "-gone"));
    must(templates.prune());
  }
  CHECK(versions() == 1);
  CHECK(std::filesystem::is_empty(base / "templates/used-by"));
}

TEST_CASE_METHOD(WithVersions,
                 "a session outlives its template's name, and never starts on other content") {
  const TemplateInfo old = publish("one");
  must(open("s").files().write("kept", "kept"));
  publish("two");
  CHECK(error_of(templates.remove("box")).code == Errc::permission_denied);
  restart();
  must(templates.remove("box"));
  CHECK(must(templates.list()).empty());
  CHECK(edition_of(open("s")) == "one");

  restart();
  must(templates.remove("box", {.force = true}));
  CHECK_FALSE(std::filesystem::exists(old.layers.front()));
  publish("two");
  const Error error = error_of(open("s").start());
  CHECK_THAT(error.message, Contains(old.version) && Contains("hutch template import"));
  CHECK(publish("one").version == old.version);
  CHECK(must(open("s").files().read("kept")) == "kept");
}

TEST_CASE_METHOD(WithVersions, "a session that knows only a name is bound at its next start") {
  publish("one");
  must(open("s").start());
  runtime.reset();
  host_shell(base / "state", "rm local/*/tree/template-version");
  publish("two");
  CHECK(edition_of(open("s")) == "two");
  restart();
  publish("three");
  CHECK(edition_of(open("s")) == "two");
}

TEST_CASE_METHOD(WithVersions,
                 "an archive cannot bind a sandbox to anything but its own template") {
  const std::string other = publish("secret", "other").version;
  publish("one");
  must(open("s").files().write("kept", "kept"));
  must(open("s").snapshot("saved"));
  must(runtime->checkpoints().export_to("saved", base / "archive"));
  const std::string forgery = GENERATE("ln -s $other", "ln -s ../../manifests", "mkfifo", "mkdir");
  CAPTURE(forgery);
  host_shell(base.path(), fmt::format(R"(other={}; mkdir -p forged/tree; cd forged
      tar --zstd -xf ../archive hutch-checkpoint; {} tree/template-version
      tar --zstd --owner=:0 --group=:0 -cf ../forged.tar hutch-checkpoint tree)",
                                      other, forgery));
  must(runtime->checkpoints().import_from(base / "forged.tar", "forged"));
  CHECK_THAT(error_of(open("s").restore("forged")).message, Contains("version"));
  CHECK(must(open("s").files().read("kept")) == "kept");
  CHECK(edition_of(open("s")) == "one");
}

}  // namespace
}  // namespace hutch::test
