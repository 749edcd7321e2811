#include <map>
#include <mutex>

#include <hutch/embed/templates/templates.hpp>
#include <support/host_setup.hpp>
#include <support/images.hpp>
#include <support/owners.hpp>

#include "joined.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;

/// Nodes that have a template directory each. The template "box" has an edition, which the file
/// /edition in its second layer names.
struct OwnTemplates : Joinable {
  OwnTemplates() { host_shell(directory.path(), image_tools + "busybox_root root; mkdir top"); }

  Templates templates_of(const std::string& name) const {
    return Templates{directory / (name + "-templates")};
  }

  Member node(const std::string& name, Duration takeover_time = std::chrono::minutes{1}) {
    auto options = joining();
    options.listen = "127.0.0.1:" + std::to_string(free_port());
    options.takeover_time = takeover_time;
    options.template_directory = directory / (name + "-templates");
    const auto build = [own = options.template_directory](const SessionContext& /*session*/) {
      return local_sandbox({.template_name = "box", .template_directory = own});
    };
    const auto count = [this, name](const LogRecord& record) {
      const std::scoped_lock lock{mutex};
      fetches[name] += record.message.starts_with("Fetched layer") ? 1 : 0;
    };
    RuntimeOptions runtime{.sandbox = build, .state_directory = directory / name};
    runtime.checkpoint_directory = shared_checkpoints;
    runtime.log = count;
    return {runtime, options};
  }

  TemplateInfo publish(const std::string& on, const std::string& edition,
                       const TemplateOptions& options = {.replace = true}) const {
    host_shell(directory.path(), image_tools + "printf " + edition +
                                     " > top/edition; mkdir -p top/bin; touch top/bin/.wh.yes\n"
                                     "oci_image image null root top");
    return must(templates_of(on).import_from(directory / "image", "box", options));
  }

  /// Opens sessions, without starting them, until one is placed on `member`.
  Sandbox open_on(const Member& member) {
    std::optional<Sandbox> placed;
    REQUIRE(eventually([&] {
      placed = must(member->sandbox(std::to_string(++sessions)));
      return must(placed->info()).node == member.id();
    }));
    return *placed;
  }

  static std::string edition_of(const Sandbox& box) { return must(box.files().read("/edition")); }

  std::size_t fetched_by(const std::string& name) {
    const std::scoped_lock lock{mutex};
    return fetches[name];
  }

  std::filesystem::path shared_checkpoints;
  int sessions = 0;
  std::mutex mutex;
  std::map<std::string, std::size_t> fetches;
};

TEST_CASE_METHOD(OwnTemplates, "a node fetches each layer once, and a rebuilt name's new ones") {
  const auto a = node("a");
  const auto b = node("b");
  const TemplateInfo first = publish("a", "one");
  CHECK(must(b.cluster.find_template("box")).version == first.version);
  const std::vector<Sandbox> boxes{open_on(b), open_on(b), open_on(b), open_on(b)};
  std::vector<Pending<StartResult>> starts;
  starts.reserve(boxes.size());
  for (const Sandbox& box : boxes) {
    starts.push_back(box.start_async());
  }
  for (auto& start : starts) {
    must(start.get());
  }
  CHECK(fetched_by("b") == first.layers.size());
  CHECK(must(templates_of("b").info("box")).version == first.version);
  CHECK(must(boxes.front().exec({.shell = "ls /bin | grep -x -e yes -e cat"})).out == "cat\n");

  publish("a", "two");
  CHECK(edition_of(open_on(b)) == "two");
  CHECK(fetched_by("b") == first.layers.size() + 1);
  must(boxes.front().stop());
  CHECK(edition_of(boxes.front()) == "one");

  publish("b", "three");
  CHECK(edition_of(open_on(a)) == "three");
  CHECK(fetched_by("a") == 1);
}

TEST_CASE_METHOD(OwnTemplates, "a fetched template has its owners and its user", "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  const auto a = node("a");
  const auto b = node("b");
  publish("a", "one",
          {.user = "app", .setup = {.commands = {"chown 70:71 /edition; chmod 4755 /edition"}}});
  CHECK(must(open_on(b).exec({.shell = "id -un; stat -c '%u:%g %a' / /edition /home/app"})).out ==
        "app\n0:0 755\n70:71 4755\n1234:99 755\n");
}

TEST_CASE_METHOD(OwnTemplates, "a removed name does not come back from a node that was away") {
  const auto a = node("a");
  auto b = node("b");
  publish("a", "one");
  const Sandbox old = open_on(b);
  CHECK(edition_of(old) == "one");
  const std::string& session = old.session();
  b.stop();
  must(templates_of("a").remove("box"));
  b.start();

  CHECK(error_of(a.cluster.find_template("box")).code == Errc::not_found);
  CHECK_THAT(error_of(open_on(a).start()).message, Contains("no template named 'box'"));
  CHECK(eventually([&] { return must(templates_of("b").list()).empty(); }));
  CHECK(edition_of(must(b->sandbox(session))) == "one");

  publish("b", "two");
  CHECK(edition_of(open_on(a)) == "two");
}

TEST_CASE_METHOD(OwnTemplates, "a drain brings an old version along, and its source may then end") {
  auto a = node("a");
  publish("a", "one");
  CHECK(edition_of(must(a->sandbox("old"))) == "one");
  publish("a", "two");
  const auto b = node("b");

  CHECK(must(a.cluster.drain()).moved == 1);

  CHECK(edition_of(open_on(b)) == "two");
  publish("a", "three");
  a.stop();
  CHECK(edition_of(must(b->sandbox("old"))) == "one");
  CHECK(edition_of(open_on(b)) == "two");
}

TEST_CASE_METHOD(OwnTemplates,
                 "a takeover finds the version that only the dead node had at first") {
  shared_checkpoints = directory / "checkpoints";
  auto a = node("a", std::chrono::seconds{3});
  const auto b = node("b", std::chrono::seconds{3});
  publish("a", "one");
  const Sandbox box = open_on(a);
  must(box.files().write("kept", "kept"));
  must(box.snapshot());
  const std::string& session = box.session();
  REQUIRE(eventually([&] { return !must(templates_of("b").list()).empty(); }));
  lose(a);
  publish("b", "two");

  std::optional<Sandbox> taken;
  REQUIRE(eventually([&] {
    const auto found = b->sandbox(session);
    taken = found ? std::optional{*found} : std::nullopt;
    return taken && taken->start();
  }));
  CHECK(must(taken->files().read("kept")) == "kept");
  CHECK(edition_of(*taken) == "one");
}

}  // namespace
}  // namespace hutch::test
