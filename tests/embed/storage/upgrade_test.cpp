#include <map>

#include <hutch/embed/templates/templates.hpp>
#include <hutch/hutch.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>
#include <support/owners.hpp>

// Each archive in fixtures/ holds what an earlier version stored. fixtures/make adds one.

namespace hutch::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* inspect = R"(cat file /tmp/t; stat -c '%n %F %h' twin link fifo
                                   stat -c '%a %Y' program; ./program; wc -c < sparse; ls deep)";

std::string furnished_with(const std::string& content) {
  return content +
         "\nt\ntwin regular file 2\nlink symbolic link 1\nfifo fifo 1\n751 1000000000\nran\n"
         "1048576\ner\n";
}

std::vector<std::string> fixtures() {
  std::vector<std::string> all;
  for (const auto& entry : fs::directory_iterator{HUTCH_UPGRADE_FIXTURES}) {
    if (entry.path().extension() == ".zst") {
      all.push_back(entry.path());
    }
  }
  REQUIRE_FALSE(all.empty());
  return all;
}

void check_session(const Runtime& runtime, const SessionContext& context) {
  const Sandbox box = must(runtime.find("local"));
  const SandboxInfo info = must(box.info());
  CHECK(info.metadata == Metadata{{"key", "\xff"}});
  CHECK(context.profile == "profile");
  CHECK(context.limits.disk == std::uint64_t{1} << 30);
  CHECK(context.allow == HostRules{"example.invalid"});
  CHECK(info.expiry.idle == Duration{std::chrono::hours{2}});
  CHECK(info.expiry.on_idle == ExpiryAction::pause);
  CHECK(info.expiry.on_lifetime == ExpiryAction::stop);
  CHECK(std::chrono::round<std::chrono::years>(info.expires_at.value_or(Time{}) - info.created_at)
            .count() == 100);
  const StartResult started = must(box.start());
  CHECK(started.outcome == StartOutcome::connected);
  CHECK_FALSE(started.replaced);
  CHECK(must(box.exec({.shell = inspect})).out == furnished_with("later"));
  CHECK(must(box.exec({.shell = "echo $KEPT; ls /mnt/env; test -w /mnt || echo read-only"})).out ==
        "kept\n/mnt/env\nread-only\n");
}

void check_checkpoints(const Runtime& runtime, const fs::path& exported) {
  const CheckpointInfo saved = must(runtime.checkpoints().info("saved"));
  const CheckpointInfo imported = must(runtime.checkpoints().import_from(exported, "imported"));
  const Sandbox box = must(runtime.find("local"));
  for (const CheckpointInfo& info : {saved, imported}) {
    CHECK(info.provider == "local");
    CHECK(info.session == "local");
    CHECK(info.uid == box.uid());
    CHECK(info.created_at > must(box.info()).created_at);
    CHECK(info.size > 0);
    CHECK_FALSE(info.superseded);
    must(box.files().write("file", "changed"));
    must(box.restore(info.name));
    CHECK(must(box.exec({.shell = inspect})).out == furnished_with("saved"));
  }
  CHECK(must(must(runtime.find("unstarted")).exec({.shell = inspect})).out ==
        furnished_with("saved"));
}

void check_template(const Runtime& runtime, const Templates& templates) {
  CHECK(must(templates.info("base")).env.at("FROM") == "base");
  const Files files = must(runtime.find("layered")).files();
  CHECK(must(files.read("/data/kept")) == "kept\n");
  CHECK(must(files.read("/data/added")) == "added");
  CHECK(error_of(files.read("/data/removed")).code == Errc::not_found);
}

void check_owners(const Runtime& runtime, const Templates& templates, const fs::path& base) {
  CHECK(slots_and_mode(must(templates.info("base")).layers.at(0) / "data/owned") == "7:8 4750");
  const Sandbox box = must(runtime.sandbox("setuid", {.checkpoint = "imported"}));
  CHECK(must(box.exec({.shell = "stat -c %a setuid"})).out == "4755\n");
  must(runtime.checkpoints().import_from(base / "layered.tar.zst", "again"));
  must(must(runtime.find("layered")).restore("layered"));
  // The file lies in both checkpoints, and in the sandbox unless that stands on their layer.
  CHECK(host_shell(base,
                   "find state/checkpoint* state/local -name moved -printf '%U:%G %m\\n' | uniq") ==
        "1900000007:1900000008 4750\n");
}

void check_shared(const fs::path& directory) {
  const Runtime runtime{{.sandbox = [](const SessionContext&) { return local_sandbox(); },
                         .checkpoint_directory = directory}};
  const Sandbox box = must(runtime.sandbox("s", {.checkpoint = "shared"}));
  CHECK(must(box.exec({.shell = inspect})).out == furnished_with("saved"));
}

TEST_CASE("what an earlier version stored still opens") {
  const std::string fixture = GENERATE(from_range(fixtures()));
  CAPTURE(fixture);
  const TemporaryDirectory base;
  fs::create_symlink(fixture, base / "fixture");
  host_shell(base.path(), "tar --zstd --numeric-owner --xattrs -xpf fixture");
  const Templates templates{base / "templates"};
  // Such a fixture holds the ids of root's sandboxes.
  const bool has_owners = must(templates.list()).at(0).has_owners;
  if (has_owners && !can_act_as_root()) {
    return;
  }

  SessionContext context;
  const auto build = [&](const SessionContext& session) {
    if (session.id == "local") {
      context = session;
    }
    return session.id == "files" ? files_sandbox()
                                 : local_sandbox({.limits = session.limits,
                                                  .template_name = session.template_name,
                                                  .template_directory = base / "templates"});
  };
  const Runtime runtime{{.sandbox = build, .state_directory = base / "state"}};
  std::map<std::string, std::string> providers;
  for (const SandboxInfo& info : must(runtime.list())) {
    providers[info.session] = info.provider;
  }
  CHECK(providers ==
        decltype(providers){
            {"files", "files"}, {"layered", "local"}, {"local", "local"}, {"unstarted", "local"}});

  check_session(runtime, context);
  check_checkpoints(runtime, base / "exported.tar.zst");
  check_template(runtime, templates);
  if (has_owners) {
    check_owners(runtime, templates, base.path());
  }
  CHECK(must(must(runtime.find("files")).files().read("file")) == "plain");
  check_shared(base / "shared");
}

}  // namespace
}  // namespace hutch::test
