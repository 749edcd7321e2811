#include <thread>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/accounts.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/state_directory.hpp>
#include <hutch/storage/templates/layered_root.hpp>
#include <hutch/storage/templates/template_store.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>
#include <support/images.hpp>

namespace hutch::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

struct TemplateFixture {
  TemporaryDirectory base;
  fs::path store = base / "store";

  std::string shell(const std::string& script) const {
    return host_shell(base.path(), image_tools + script);
  }

  Result<TemplateInfo> import(const std::string& source, const std::string& name = "name",
                              const storage::ImportOptions& options = {}) const {
    return storage::import_template(store, name, base / source, options);
  }

  /// How many layers, drafts and manifests there are.
  int leftovers() const { return std::stoi(shell("find store -mindepth 2 -maxdepth 2 | wc -l")); }

  static std::string read(const TemplateInfo& info, std::string_view path) {
    const auto file = storage::LayeredRoot{info.layers}.find_file(path);
    return file ? must(storage::read_small_file(*file)) : "(none)";
  }
};

TEST_CASE_METHOD(TemplateFixture,
                 "a directory and its tar file, compressed or not, are one shared layer") {
  shell(std::string{"mkdir root; cd root\n"} + varied_tree);
  shell(
      "ln -s root alias; tar --owner=:0 --group=:0 -C root -cf root.tar .; gzip -k root.tar; zstd "
      "-q root.tar");
  const TemplateInfo first = must(import("alias"));
  CHECK(describe_tree(first.layers.at(0)) == describe_tree(base / "root"));
  for (const char* source : {"root.tar", "root.tar.gz", "root.tar.zst"}) {
    CHECK(must(import(source, source)).layers == first.layers);
  }
  shell("echo changed > root/file");
  CHECK(must(import("root", "changed")).layers.at(0) != first.layers.at(0));
  CHECK(read(first, "/file") == "one\n");
}

TEST_CASE_METHOD(TemplateFixture, "a tar file that is cut between two members is refused") {
  shell(R"(mkdir root; echo one > root/a; echo two > root/b; tar -C root -cf whole a b
           head -c 1024 whole > cut; gzip -k cut; : > empty)");
  for (const char* source : {"cut", "cut.gz", "empty"}) {
    CHECK(error_of(import(source)).code == Errc::invalid_argument);
  }
  CHECK(leftovers() == 0);
}

TEST_CASE_METHOD(TemplateFixture,
                 "a template gets the directories and files that a sandbox needs") {
  shell(
      "mkdir -p root/etc root/data; chmod 750 root/data; ln -s /data root/app; : > root/etc/hosts");
  const TemplateInfo info = must(import("root", "name", {.working_directory = "app/work"}));
  CHECK(info.user.uid == 0);
  CHECK(info.working_directory == "/app/work");
  CHECK_THAT(read(info, "/etc/hosts"), Contains("localhost sandbox"));
  CHECK(host_shell(info.layers.back(), "find * -type d -printf '%p %m,'") ==
        "data 750,data/work 755,dev 755,etc 755,proc 755,root 755,sys 755,tmp 755,");
}

TEST_CASE_METHOD(TemplateFixture, "an image's layers, deletions, ENV, WORKDIR and USER apply") {
  const std::string kind = GENERATE("oci_image", "docker_image");
  shell(R"(mkdir -p one/etc one/emptied one/remade two/emptied two/remade
           echo app:x:1234:99::/home/app:/bin/sh > one/etc/passwd
           for name in kept deleted changed emptied/old remade/old; do echo one > one/$name; done
           for name in changed emptied/new remade/new; do echo two > two/$name; done
           touch two/.wh.deleted two/emptied/.wh..wh..opq two/.wh.remade two/.wh.changed
        )" +
        kind + R"( image '{"Env":["A=1=2","B=3"],"WorkingDir":"/srv","User":"app"}' one two
           tar -C image -czf image.tgz .)");
  const TemplateInfo info =
      must(import(GENERATE("image.tgz", "image"), "name", {.env = {{"B", "4"}}}));
  CHECK(read(info, "kept") + read(info, "changed") + read(info, "deleted") == "one\ntwo\n(none)");
  CHECK(read(info, "emptied/old") + read(info, "emptied/new") == "(none)two\n");
  CHECK(read(info, "remade/old") + read(info, "remade/new") == "(none)two\n");
  const auto held = must(hold_template(store, "name"));
  CHECK(held->env == Env{{"A", "1=2"}, {"B", "4"}});
  CHECK(held->working_directory == "/srv");
  CHECK(fmt::format("{} {}:{} {}", held->user.name, held->user.uid, held->user.gid,
                    held->user.home) == "app 1234:99 /home/app");
}

TEST_CASE_METHOD(TemplateFixture,
                 "images share layers, which go with the last template that has them") {
  shell(R"(mkdir common a b; echo common > common/c; echo a > a/a; echo b > b/b
           oci_image first null common a; docker_image second '{}' common b)");
  const TemplateInfo first = must(import("first", "first"));
  const TemplateInfo second = must(import("second", "second"));
  CHECK(first.layers.at(0) == second.layers.at(0));
  must(storage::remove_template(store, "first"));
  CHECK_FALSE(fs::exists(first.layers.at(1)));
  CHECK(read(second, "c") == "common\n");
  must(storage::remove_template(store, "second"));
  CHECK(leftovers() == 0);
}

TEST_CASE_METHOD(TemplateFixture,
                 "of an index's variants, the first that this machine runs is taken") {
  shell(R"sh(for name in a b; do
               mkdir $name; echo $name > $name/which; oci_image image null $name
               grep -o 'sha256:[0-9a-f]*' image/index.json > $name.digest
             done)sh");
  const auto entry = [&](const std::string& name, const std::string& variant, const char* tag) {
    return fmt::format(R"({{"digest":"{}","platform":{{"os":"linux","variant":"{}"}},)"
                       R"("annotations":{{"org.opencontainers.image.ref.name":"{}"}}}})",
                       base.read(name + ".digest").substr(0, 71), variant, tag);
  };
  int imports = 0;
  const auto import_index = [&](const std::string& first, const std::string& second) {
    base.write("image/index.json", fmt::format(R"({{"manifests":[{},{}]}})", first, second));
    return import("image", std::to_string(++imports));
  };
  CHECK(read(must(import_index(entry("a", "", ""), entry("b", "v2", ""))), "which") == "a\n");
  CHECK(read(must(import_index(entry("a", "v99", ""), entry("b", "", ""))), "which") == "b\n");
  CHECK_THAT(error_of(import_index(entry("a", "", "one"), entry("b", "", "two"))).message,
             Contains("2 images"));
}

TEST_CASE_METHOD(TemplateFixture,
                 "an image with very many layers, or one twice, still fits an overlay") {
  shell(R"(for n in $(seq 30); do mkdir -p l$n/d; echo $n > l$n/d/$n; echo $n > l$n/last; done
           touch l3/d/.wh..wh..opq l5/d/.wh.4 l29/d/.wh.6; chmod 555 l7/d
           docker_image image null $(seq -f l%g 30) l28)");
  const OrdinaryUser user{base.path()};
  const TemplateInfo info = must(import("image"));
  CHECK(info.layers.size() <= max_template_layers);
  CHECK(read(info, "last") == "28\n");
  for (int number = 1; number <= 30; ++number) {
    const bool deleted = number < 3 || number == 4 || number == 6;
    CHECK(read(info, fmt::format("d/{}", number)) ==
          (deleted ? "(none)" : fmt::format("{}\n", number)));
  }
}

TEST_CASE_METHOD(TemplateFixture, "a damaged or hostile image is refused and leaves nothing") {
  const auto [damage, reason] = GENERATE(table<std::string, std::string>({
      {"sed -i s/content/CONTENT/ image/*.tar", "layer 1 of 1 does not match its digest"},
      {"sed -i s/linux/linuX/ image/?????????*.json", "does not match its digest"},
      {"mv image/*.tar out.tar; ln -sf $PWD/out.tar image/*/layer.tar", "lacks its file"},
      {"sed -i 's|\\[\".*layer.tar|[\"../one/file|' image/manifest.json", "lacks its file"},
      {"sed -i 's/^.\\(.*\\).$/[\\1,\\1]/' image/manifest.json", "2 images"},
      {"docker_image image '{\"Env\":[7]}' one", "malformed"},
      {"docker_image image '{},\"architecture\":\"vax\"' one", "linux/vax"},
      {"docker_image image '{\"User\":\"ghost\"}' one", "no user 'ghost'"},
      {"docker_image image '{\"WorkingDir\":\"/file\"}' one", "not a directory"},
      {"ln -s loop one/loop; docker_image image '{\"WorkingDir\":\"/loop\"}' one", "leads nowhere"},
      {"touch one/.wh...; docker_image image null one", "whiteout for no file"},
      {"rm -r image; tar -Pcf image one/../one/file", "reaches outside"},
      {"rm -r image; seq 999 > image", "no tar archive"},
      {"rm -r image; : > image", "empty"},
  }));
  CAPTURE(damage);
  shell("mkdir one; echo content > one/file; docker_image image null one; " + damage);
  const Error error = error_of(import("image"));
  CHECK(error.code == Errc::invalid_argument);
  CHECK_THAT(error.message, Contains(reason));
  CHECK(leftovers() == 0);
}

TEST_CASE_METHOD(TemplateFixture, "absolute paths and symlinks stay within the template") {
  shell(R"(mkdir -p outside root/etc; echo app:x:5:5::/:/ > outside/passwd
           ln -s $PWD/outside/passwd root/etc/passwd; ln -s ../../../../outside root/up
           echo inner > plain; tar -Pcf root.tar $PWD/plain -C root .; rm plain)");
  const std::string before = describe_tree(base / "outside");
  CHECK_THAT(error_of(import("root.tar", "name", {.user = "app"})).message, Contains("no user"));
  const TemplateInfo info = must(import("root.tar", "name", {.working_directory = "/up/made"}));
  CHECK(read(info, (base / "plain").native()) == "inner\n");
  CHECK_FALSE(fs::exists(base / "plain"));
  CHECK(describe_tree(base / "outside") == before);
}

TEST_CASE_METHOD(TemplateFixture,
                 "an import shows progress, can be cancelled and has a size limit") {
  shell(
      "mkdir root; head -c 2M /dev/zero > root/large; tar -C root -cf root.tar .; oci_image image "
      "null root");
  const char* source = GENERATE("root", "root.tar", "image");
  CHECK(error_of(import(source, "name", {.max_bytes = 1 << 20})).code == Errc::resource_exhausted);
  std::stop_source stop;
  const auto cancel = [&](const Progress&) { stop.request_stop(); };
  CHECK(error_of(import(source, "name", {.on_progress = cancel, .stop = stop.get_token()})).code ==
        Errc::cancelled);
  CHECK(leftovers() == 0);
  bool completed = false;
  const auto note = [&](const Progress& progress) {
    completed =
        completed || (progress.bytes_total > 0 && progress.bytes_done == progress.bytes_total);
  };
  must(import(source, "name", {.on_progress = note}));
  CHECK(completed);
}

TEST_CASE_METHOD(TemplateFixture, "a template has any name, once, and is not removed while held") {
  base.write("root/file", "content");
  const std::vector<std::string> names{"-dash", "../..", "a b/c:'\n\"", std::string(120, 'x'),
                                       "имя"};
  for (const std::string& name : names) {
    must(import("root", name));
  }
  const auto listed = must(storage::list_templates(store));
  CHECK(std::equal(names.begin(), names.end(), listed.begin(), listed.end(),
                   [](const auto& name, const auto& info) { return name == info.name; }));
  CHECK(error_of(import("root", "-dash")).code == Errc::already_exists);
  CHECK(error_of(import("root", std::string(121, 'x'))).code == Errc::invalid_argument);
  CHECK(error_of(import("missing")).code == Errc::not_found);
  auto held = must(hold_template(store, "имя"));
  CHECK(error_of(storage::remove_template(store, "имя")).code == Errc::permission_denied);
  held.reset();
  must(storage::remove_template(store, "имя"));
  CHECK(error_of(hold_template(store, "имя")).code == Errc::not_found);
  CHECK(error_of(storage::remove_template(store, "имя")).code == Errc::not_found);
}

TEST_CASE_METHOD(TemplateFixture,
                 "a removal leaves the layers that an import under way has taken up") {
  base.write("root/file", "content");
  must(import("root", "old"));
  const auto set_up = [&](const std::string& name, const fs::path& workspace) -> Result<fs::path> {
    must(storage::remove_template(store, "old"));
    CHECK(must(storage::list_templates(store)).empty());
    CHECK(read(*must(hold_template(store, name)), "file") == "content");
    return base.write(workspace / "changes/added", "added").parent_path();
  };
  const TemplateInfo info = must(import("root", "new", {.set_up = set_up}));
  CHECK(read(info, "file") + read(info, "added") == "contentadded");
  must(storage::remove_template(store, "new"));
  CHECK(leftovers() == 0);
}

TEST_CASE_METHOD(TemplateFixture, "of two imports under one name at once, one wins") {
  base.write("root/file", "content");
  Result<TemplateInfo> other;
  std::thread rival{[&] { other = import("root"); }};
  const auto own = import("root");
  rival.join();
  CHECK(error_of(own ? other : own).code == Errc::already_exists);
  CHECK(read(*must(hold_template(store, "name")), "file") == "content");
}

TEST_CASE_METHOD(TemplateFixture,
                 "nothing is removed that a newer version or someone else may need") {
  base.write("root/file", "content");
  base.write("store/layers/mine", "mine");
  CHECK(error_of(import("root")).code == Errc::invalid_config);
  CHECK(base.read("store/layers/mine") == "mine");
  store = base / "other";
  const TemplateInfo info = must(import("root"));
  base.write("other/manifests/6e6577", "hutch-template 3\n");
  CHECK_THAT(error_of(hold_template(store, "new")).message, Contains("upgrade Hutch"));
  must(storage::remove_template(store, "name"));
  CHECK(read(info, "file") == "content");
}

TEST_CASE_METHOD(TemplateFixture,
                 "a runtime that keeps its state in the same directory delays no import") {
  base.write("root/file", "content");
  const auto state = must(StateDirectory::open(store));
  CHECK(read(must(import("root")), "file") == "content");
}

TEST_CASE("USER takes names and numbers, with or without a group") {
  const auto resolve = [](std::string_view user) {
    const auto found = find_account(user, "broken\napp:x:7:8::/app:/bin/sh", "staff:x:50:\n");
    return found ? fmt::format("{} {}:{} {}", found->name, found->uid, found->gid, found->home)
           : found.error() == UnknownAccount::user ? "no user"
                                                   : "no group";
  };
  CHECK(resolve("") == "root 0:0 /root");
  CHECK(resolve("root:root") == "root 0:0 /root");
  CHECK(resolve("app") == "app 7:8 /app");
  CHECK(resolve("7:staff") == "app 7:50 /app");
  CHECK(resolve("1000:1001") == "1000 1000:1001 /");
  CHECK_THAT(resolve("app:ghosts"), Contains("no group"));
  CHECK_THAT(resolve("4294967295"), Contains("no user"));
}

}  // namespace
}  // namespace hutch::test
