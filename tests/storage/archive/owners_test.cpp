#include <poll.h>
#include <sys/wait.h>

#include <csignal>

#include <hutch/providers/services.hpp>
#include <hutch/storage/archive/checkpoint_archive.hpp>
#include <hutch/storage/templates/layered_root.hpp>
#include <hutch/storage/templates/template_store.hpp>
#include <support/host_setup.hpp>
#include <support/images.hpp>
#include <support/owners.hpp>

namespace hutch::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

/// Makes a tree in which nothing but the top is open to the caller.
void make_owned_tree(const fs::path& tree) {
  host_shell(tree,
             "mkdir -p shut/sticky; echo text > shut/sticky/file; echo program > su; ln su twin");
  give(tree / "shut/sticky/file", {.user = 65535, .group = 65535}, 0);
  give(tree / "shut/sticky", {.user = 0, .group = 9}, 03070);
  give(tree / "shut", {.user = 7, .group = 8}, 0700);
  give(tree / "su", {.user = 1000, .group = 42}, 06711);
  give(tree, {}, 0755);
}

std::string owners_in(const fs::path& tree) {
  std::string text;
  for (const char* name : {".", "shut", "shut/sticky", "shut/sticky/file", "twin"}) {
    text += slots_and_mode(tree / name) + ",";
  }
  return text;
}

constexpr const char* owned_tree = "0:0 755,7:8 700,0:9 3070,65535:65535 0,1000:42 6711,";

TEST_CASE("the first range that is the user's and is long enough is taken") {
  const auto find = [](std::string_view text) { return find_subordinate_range(text, "me", 1000); };
  CHECK(find("other:1:65536\nme:5:100\n me:100000:65535\r\nme:9:65536\n") == 100000U);
  CHECK(find("1000:200000:65536") == 200000U);
  CHECK_FALSE(find("meme:1:65536\nme:1\nme::65536\n#me:1:65536\n10000:1:65536"));
}

TEST_CASE("each slot has an id of its own on the host, and any other id has slot 0") {
  const HostIds ids{.own = {.user = 5, .group = 6},
                    .subordinate = Owner{.user = 100, .group = 200}};
  CHECK(ids.on_host({.user = 1, .group = 65535}) == Owner{.user = 100, .group = 65734});
  CHECK(ids.on_host({.user = 0, .group = 65536}) == ids.own);
  CHECK(ids.slots({.user = 65634, .group = 200}) == Owner{.user = 65535, .group = 1});
  CHECK(ids.slots({.user = 65635, .group = 199}) == Owner{});
}

TEST_CASE("work as every owner nests, and its exceptions become errors", "[owners]") {
  const auto pid = [] { return Result<pid_t>{::getpid()}; };
  const auto same =
      storage::as_every_owner([&] { return Result<bool>{storage::as_every_owner(pid) == pid()}; });
  CHECK(must(same));
  const auto called_back = storage::as_every_owner(
      [&] { return storage::as_caller([] { return Result<pid_t>{::gettid()}; }); });
  CHECK(must(called_back) == ::gettid());
  const auto thrower = []() -> Result<void> { throw std::runtime_error{"thrown"}; };
  CHECK_THAT(error_of(storage::as_every_owner(thrower)).message, Contains("thrown"));
}

TEST_CASE("work as every owner ends when the program is killed", "[owners]") {
  std::array<int, 2> ends{};
  REQUIRE(::pipe2(ends.data(), O_CLOEXEC) == 0);
  const Fd reader{ends[0]};
  Fd writer{ends[1]};
  const pid_t program = ::fork();
  REQUIRE(program >= 0);
  if (program == 0) {
    std::ignore = storage::as_every_owner([&] {
      std::ignore = ::write(writer.get(), "x", 1);
      ::sleep(120);
      return Result<void>{};
    });
    ::_exit(0);
  }
  writer.reset();
  char byte = 0;
  CHECK(::read(reader.get(), &byte, 1) == 1);
  ::kill(program, SIGKILL);
  ::waitpid(program, nullptr, 0);
  pollfd closed{.fd = reader.get(), .events = POLLIN, .revents = 0};
  CHECK(::poll(&closed, 1, 60'000) == 1);
}

TEST_CASE("every owner's files are copied, measured and removed", "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  const TemporaryDirectory base;
  fs::create_directory(base / "from");
  make_owned_tree(base / "from");
  std::vector<pid_t> threads;
  const auto note_thread = [&](std::uint64_t /*bytes*/) {
    threads.push_back(::gettid());
    return Result<void>{};
  };
  must(copy_tree(base / "from", base / "to", {.on_progress = note_thread}));
  CHECK(threads == std::vector<pid_t>(2, ::gettid()));
  for (const char* name : {"from", "to"}) {
    const TreeSize size = must(measure_tree(base / name));
    CHECK(size.entries == 5);
    CHECK(size.has_owners);
    CHECK(owners_in(base / name) == owned_tree);
    must(remove_tree(base / name));
  }
  CHECK(fs::is_empty(base.path()));
}

TEST_CASE("measuring leaves the setgid bit of a locked directory of another group", "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  const TemporaryDirectory base;
  base.write("locked/file", "content");
  give(base / "locked", {.user = 0, .group = 9}, 02070);
  CHECK(must(measure_tree(base.path())).entries == 2);
  CHECK(slots_and_mode(base / "locked") == "0:9 2070");
}

TEST_CASE("a runtime clears away every owner's files that a crash left", "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  const TemporaryDirectory base;
  must(StateDirectory::open(base.path()));
  fs::create_directories(base / "scratch/left");
  make_owned_tree(base / "scratch/left");
  must(StateDirectory::open(base.path()));
  CHECK_FALSE(fs::exists(base / "scratch/left"));
}

struct OwnedCheckpoints {
  TemporaryDirectory base;
  fs::path archive = base / "archive";

  std::shared_ptr<Services> open(const char* name, const fs::path& shared = {}) const {
    return must(Services::open({.state_directory = base / name, .checkpoint_directory = shared}));
  }

  void save_and_export(CheckpointStore& store, const char* provider = "local") const {
    must(store.create({.name = "saved", .provider = provider}, [](const fs::path& tree) {
      make_owned_tree(tree);
      return Result<void>{};
    }));
    must(storage::export_checkpoint(store, "saved", archive, {}));
  }

  std::string version_in_archive() const {
    return host_shell(base.path(),
                      "tar --zstd -xOf archive hutch-checkpoint 2> /dev/null | sed -n 1p");
  }

  struct Imported {
    fs::path tree{};
    std::string notice{};
  };

  Imported import(CheckpointStore& store) const {
    const auto info = must(storage::import_checkpoint(store, archive, "imported", {}, 1 << 30));
    return {.tree = must(store.hold("imported"))->directory, .notice = info.notice};
  }
};

TEST_CASE_METHOD(OwnedCheckpoints, "an archive holds slots, which an import gives back",
                 "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  // Others may look into both directories, since they hold a file already.
  host_shell(base.path(), "mkdir state shared; touch state/other shared/other");
  const auto services = open("state", GENERATE(false, true) ? base / "shared" : fs::path{});
  CheckpointStore& store = services->checkpoints();
  save_and_export(store);
  CHECK(version_in_archive() == "hutch-checkpoint 2\n");
  CHECK(host_shell(
            base.path(),
            "tar --zstd --numeric-owner -tvf archive 2> /dev/null | awk '{print $2}' | xargs") ==
        "0/0 0/0 7/8 0/9 65535/65535 1000/42 1000/42\n");
  const auto [tree, notice] = import(store);
  CHECK(notice.empty());
  CHECK(owners_in(tree) == owned_tree);
  CHECK(must(storage::read_small_file(tree / "../info")).starts_with("hutch-checkpoint 2\n"));
  CHECK(fs::status(tree.parent_path()).permissions() == fs::perms::owner_all);
  must(store.remove("saved"));
  must(store.remove("imported"));
  CHECK(host_shell(base.path(), "find . -name tree").empty());
}

TEST_CASE_METHOD(OwnedCheckpoints, "a checkpoint of one owner keeps the first format", "[owners]") {
  const auto services = open("state");
  must(services->checkpoints().create(
      {.name = "saved", .provider = "local"}, [](const fs::path& tree) {
        return storage::write_small_file(tree / "file", "content", false);
      }));
  must(storage::export_checkpoint(services->checkpoints(), "saved", archive, {}));
  CHECK(version_in_archive() == "hutch-checkpoint 1\n");
}

TEST_CASE_METHOD(OwnedCheckpoints, "another provider's archive brings no owner and no setuid bit",
                 "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  const auto services = open("state");
  save_and_export(services->checkpoints(), "files");
  CHECK(version_in_archive() == "hutch-checkpoint 1\n");
  CHECK(host_shell(import(services->checkpoints()).tree, "stat -c '%u %a' su") ==
        fmt::format("{} 711\n", ::geteuid()));
}

TEST_CASE_METHOD(OwnedCheckpoints, "without subordinate ids, an import says which owners it lost") {
  if (!can_act_as_root()) {
    return;
  }
  save_and_export(open("root's")->checkpoints());
  const OrdinaryUser user{base.path()};
  const auto services = open("state");
  const auto [tree, notice] = import(services->checkpoints());
  CHECK(slots_and_mode(tree / "su") == "0:0 711");
  CHECK_THAT(notice, Contains("4 files lost their owners, and 1 program lost its setuid") &&
                         Contains("usermod"));
}

TEST_CASE_METHOD(OwnedCheckpoints,
                 "files that were stored with other subordinate ids are not exported") {
  if (!can_act_as_root()) {
    return;
  }
  const auto services = open("state");
  must(services->checkpoints().create({.name = "saved", .provider = "local"},
                                      [](const fs::path& tree) {
                                        host_shell(tree, "touch file; chown 500000 file");
                                        return Result<void>{};
                                      }));
  CHECK_THAT(
      error_of(storage::export_checkpoint(services->checkpoints(), "saved", archive, {})).message,
      Contains("'file' belongs to none of this user's subordinate ids"));
}

/// Makes root.tar, whose files have several owners, and `image`, which has it as its lowest layer.
constexpr const char* owned_source = R"sh(
  mkdir -p root/etc root/bin root/home root/var/db; : > root/bin/su; echo secret > root/etc/shadow
  printf 'root:x:0:0::/root:/bin/sh\napp:x:1234:99::/home/app:/bin/sh\n' > root/etc/passwd
  printf '127.0.0.1 localhost # sandbox' > root/etc/hosts; : > root/var/db/data
  add() { tar -rf root.tar -C root --no-recursion --owner=:$1 --group=:$2 --mode=$3 $4; }
  add 5 5 700 .; add 0 0 755 'etc bin home var'; add 0 0 644 'etc/passwd etc/hosts'
  add 0 42 640 etc/shadow; add 0 0 4755 bin/su; add 70 71 2700 var/db; add 1234 99 600 var/db/data
  layer_tar() {
    if [ $1 = root ]; then cp root.tar layer.tar; else tar --owner=:0 --group=:0 -C $1 -cf layer.tar .; fi
  }
  docker_image image null root
)sh";

struct OwnedTemplates {
  TemporaryDirectory base;

  void make_sources(const std::string& more = {}) const {
    host_shell(base.path(), image_tools + owned_source + more);
  }

  TemplateInfo import(const char* source, const char* name = "name",
                      const storage::ImportOptions& options = {}) const {
    return must(storage::import_template(base / "store", name, base / source, options));
  }

  static fs::path place_of(const TemplateInfo& info, std::string_view path) {
    const auto way = must(
        storage::as_every_owner([&] { return storage::LayeredRoot{info.layers}.resolve(path); }));
    REQUIRE((way.empty() || way.back().mode != 0));
    return way.empty() ? info.layers.back() : way.back().places.front();
  }

  static std::string slots(const TemplateInfo& info, const std::vector<std::string_view>& paths) {
    std::string text;
    for (const std::string_view path : paths) {
      text += slots_and_mode(place_of(info, path)) + ",";
    }
    return text;
  }

  std::string manifest_version() const {
    return host_shell(base.path(), "head -qn1 store/manifests/* | uniq");
  }
};

TEST_CASE_METHOD(OwnedTemplates, "a template keeps owners and setuid bits", "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  const char* source = GENERATE("root.tar", "image", "tall");
  make_sources(source != std::string_view{"tall"}
                   ? ""
                   : R"(for n in $(seq 24); do mkdir l$n; : > l$n/$n; done
                  docker_image tall null root $(seq -f l%g 24))");
  const TemplateInfo info = import(source, "name", {.working_directory = "/var/db/work"});
  CHECK(slots(info,
              {"/", "/etc/shadow", "/bin/su", "/var/db", "/var/db/data", "/var/db/work", "/sys"}) ==
        "0:0 755,0:42 640,0:0 4755,70:71 2700,1234:99 600,0:0 755,0:0 755,");
  CHECK(must(storage::read_small_file(place_of(info, "/etc/hosts"))) ==
        "127.0.0.1 localhost # sandbox\n127.0.0.1 sandbox\n");
  CHECK(info.notice.empty());
  CHECK(must(hold_template(base / "store", "name"))->has_owners);
  CHECK(manifest_version() == "hutch-template 2\n");
  CHECK(fs::status(base / "store/layers").permissions() == fs::perms::owner_all);
  must(storage::remove_template(base / "store", "name"));
  CHECK(host_shell(base.path(), "find store -mindepth 2").empty());
}

TEST_CASE_METHOD(OwnedTemplates, "a template's user has slot 0, in layers that are shared too",
                 "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  make_sources();
  const pid_t thread = ::gettid();
  const auto set_up = [&](const std::string& name, const fs::path& workspace) -> Result<fs::path> {
    CHECK(::gettid() == thread);
    CHECK(slots(*must(hold_template(base / "store", name)), {"/bin/su", "/work"}) ==
          "0:0 4755,0:0 755,");
    const fs::path added = base.write(workspace / "changes/added", "added");
    give(added, {.user = 70, .group = 0}, 04700);
    give(added.parent_path(), {.user = 70, .group = 70}, 0);
    return added.parent_path();
  };
  const TemplateInfo info =
      import("image", "name", {.working_directory = "/work", .user = "app", .set_up = set_up});
  CHECK(slots(info, {"/", "/bin/su", "/var/db/data", "/home", "/home/app", "/work", "/added"}) ==
        "1234:99 755,1234:99 4755,0:0 600,1234:99 755,0:0 755,0:0 755,70:99 4700,");
  CHECK(import("image", "again", {.user = "app"}).layers.front() == info.layers.front());
  CHECK(slots(import("image", "root's"), {"/bin/su"}) == "0:0 4755,");
}

TEST_CASE_METHOD(OwnedTemplates, "a directory's owners become the sandbox's", "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  host_shell(base.path(),
             "mkdir -p root/other; : > root/other/file; : > root/own; chmod 4755 root/own");
  if (::geteuid() == 0) {
    host_shell(base.path(), "chown 7:8 root/other; chmod 700 root/other");
  } else {
    give(base / "root/other", {.user = 7, .group = 8}, 0700);
  }
  CHECK(slots(import("root"), {"/own", "/other", "/other/file"}) == "0:0 4755,7:8 700,0:0 644,");
  // These are root's on the host, which a user namespace shows as another id.
  const TemplateInfo system = import("/etc/skel", "system");
  CHECK(host_shell(system.layers.front(), "find . -printf '%U\n' | uniq") ==
        fmt::format("{}\n", must(host_ids())->own.user));
}

TEST_CASE_METHOD(OwnedTemplates, "an owner above 65,535 becomes root, and every import says so",
                 "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  make_sources(": > root/far; add 65536 7 6755 far; docker_image far null root");
  for (const char* name : {"first", "second"}) {
    const TemplateInfo info = import("far", name);
    CHECK(slots(info, {"/far", "/bin/su"}) == "0:7 755,0:0 4755,");
    CHECK_THAT(info.notice, Contains("1 file lost its owner, and 1 program") && Contains("65,535"));
  }
  const TemplateInfo info = import("image", "third", {.user = "70000"});
  CHECK_FALSE(info.has_owners);
  CHECK(slots(info, {"/", "/bin/su", "/var/db/data"}) == "0:0 755,0:0 755,0:0 600,");
  CHECK_THAT(info.notice, Contains("one user") && Contains("70000"));
}

TEST_CASE_METHOD(OwnedTemplates, "a layer that release 0.1.0 stored without owners is not taken",
                 "[owners]") {
  if (!has_subordinate_ids()) {
    return;
  }
  make_sources("mkdir -p store/layers/$(sum root.tar | cut -c1-32); : > store/templates.lock");
  CHECK(slots(import("image"), {"/bin/su"}) == "0:0 4755,");
}

TEST_CASE_METHOD(OwnedTemplates, "without subordinate ids, a template has one user and says so") {
  if (!can_act_as_root()) {
    return;
  }
  make_sources("mkdir plain; : > plain/file");
  const OrdinaryUser user{base.path()};
  for (const auto& [source, name] : {std::pair{"root.tar", "a"}, {"image", "b"}, {"image", "c"}}) {
    const TemplateInfo info = import(source, name, {.user = "app"});
    CHECK_FALSE(info.has_owners);
    CHECK(slots(info, {"/bin/su", "/var/db/data"}) == "0:0 755,0:0 600,");
    CHECK_THAT(info.notice, Contains("3 files lost their owners, and 1 program lost its setuid") &&
                                Contains("sudo") && Contains("usermod"));
  }
  CHECK_THAT(import("plain").notice, Contains("one user") && !Contains("lost"));
  CHECK(manifest_version() == "hutch-template 1\n");
}

}  // namespace
}  // namespace hutch::test
