#include <fcntl.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <clocale>

#include <hutch/providers/services.hpp>
#include <hutch/storage/archive/checkpoint_archive.hpp>
#include <hutch/storage/archive/tar_writer.hpp>
#include <hutch/storage/checkpoint_record.hpp>
#include <hutch/storage/record.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>

namespace hutch::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using storage::TarEntry;

TarEntry file(std::string path, off_t size = 1) {
  return {.path = std::move(path), .mode = S_IFREG | 0644, .size = size};
}

TarEntry symlink(std::string path, std::string target) {
  return {.path = std::move(path), .mode = S_IFLNK | 0777, .symlink_target = std::move(target)};
}

TarEntry hard_link(std::string path, std::string target) {
  return {.path = std::move(path), .mode = S_IFREG | 0777, .hard_link_target = std::move(target)};
}

struct Archives {
  TemporaryDirectory base;
  fs::path archive = base / "checkpoint.tar.zst";
  fs::path outside = base.write("outside/secret", "secret").parent_path();
  std::shared_ptr<Services> services = must(Services::open({.state_directory = base / "state"}));
  CheckpointStore& store = services->checkpoints();

  fs::path tree_of(const std::string& name) const { return must(store.hold(name))->directory; }

  void save(const std::string& script) const {
    must(store.create({.name = "saved", .provider = "test"}, [&](const fs::path& tree) {
      host_shell(tree, script);
      return Result<void>{};
    }));
  }

  Result<CheckpointInfo> import(std::uint64_t max_bytes = 1 << 30) const {
    return storage::import_checkpoint(store, archive, "imported", {}, max_bytes);
  }

  void round_trip() const {
    must(storage::export_checkpoint(store, "saved", archive, {}));
    must(import());
  }

  void forge(const std::vector<TarEntry>& members,
             const std::string& record = storage::encode_checkpoint({.name = "forged"})) const {
    const Fd out{::open(archive.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
    storage::TarWriter writer{out.get()};
    must(writer.add(file("hutch-checkpoint", static_cast<off_t>(record.size()))));
    must(writer.write(record));
    for (const TarEntry& member : members) {
      must(writer.add(member));
      must(writer.write(std::string(static_cast<std::size_t>(member.size), 'x')));
    }
    must(writer.finish());
  }

  void check_nothing_imported() const {
    CHECK(error_of(store.hold("imported")).code == Errc::not_found);
    CHECK(host_shell(base.path(), "find state -path '*/scratch/*'").empty());
  }
};

TEST_CASE_METHOD(Archives, "a checkpoint survives export and import, in any locale") {
  const char* locale = GENERATE("C.UTF-8", "C");
  REQUIRE(std::setlocale(LC_ALL, locale) != nullptr);
  save(varied_tree);
  round_trip();
  CHECK(describe_tree(tree_of("imported")) == describe_tree(tree_of("saved")));
  CHECK(must(store.hold("imported"))->info.provider == "test");
  CHECK(error_of(storage::import_checkpoint(store, archive, "", {}, 1 << 30)).code ==
        Errc::already_exists);
}

TEST_CASE_METHOD(Archives, "holes stay holes, and GNU tar reads the export") {
  save(R"(truncate -s 100G hole; echo start > mixed; truncate -s 4M mixed; echo middle >> mixed
          truncate -s 8M mixed; truncate -s 1M late; echo end >> late; echo after > zz)");
  round_trip();
  CHECK(must(store.hold("imported"))->info.size < 1 << 20);
  CHECK(describe_tree(tree_of("imported")) == describe_tree(tree_of("saved")));
  host_shell(base.path(), "tar --zstd -xf checkpoint.tar.zst");
  CHECK(describe_tree(base / "tree") == describe_tree(tree_of("saved")));
}

TEST_CASE_METHOD(Archives, "an export can be cancelled within a hole") {
  save("truncate -s 100G hole");
  std::stop_source stop;
  int reports = 0;
  const auto cancel_at_second = [&](const Progress&) {
    if (++reports == 2) {
      stop.request_stop();
    }
  };
  const storage::Watch watch{.on_progress = cancel_at_second, .stop = stop.get_token()};
  CHECK(error_of(storage::export_checkpoint(store, "saved", archive, watch)).code ==
        Errc::cancelled);
}

TEST_CASE_METHOD(Archives, "an overlay's deletions and other attributes survive") {
  save("mkdir opaque; mknod deleted c 0 0; ln deleted twice; touch file");
  REQUIRE(::setxattr((tree_of("saved") / "opaque").c_str(), storage::opaque_attribute, "y", 1, 0) ==
          0);
  REQUIRE(::setxattr((tree_of("saved") / "file").c_str(), "user.a=\xff", "\0\xff", 2, 0) == 0);
  round_trip();
  CHECK(describe_tree(tree_of("imported")) == describe_tree(tree_of("saved")));
  CHECK(storage::is_opaque(tree_of("imported") / "opaque"));
  CHECK(::getxattr((tree_of("imported") / "file").c_str(), "user.a=\xff", nullptr, 0) == 2);
}

TEST_CASE("an ordinary user exports and imports deep and unreadable trees") {
  const TemporaryDirectory base;
  const OrdinaryUser user{base.path()};
  const auto services = must(Services::open({.state_directory = base / "state"}));
  auto& store = services->checkpoints();
  must(store.create({.name = "saved"}, [](const fs::path& tree) {
    Fd directory{::open(tree.c_str(), O_RDONLY | O_CLOEXEC)};
    for (int level = 0; level < 600; ++level) {
      ::mkdirat(directory.get(), "long-name", 0700);
      ::mknodat(directory.get(), "shut", S_IFREG, 0);
      Fd inner{::openat(directory.get(), "long-name", O_RDONLY | O_CLOEXEC)};
      ::fchmod(directory.get(), 0);
      directory = std::move(inner);
    }
    return Result<void>{};
  }));
  must(storage::export_checkpoint(store, "saved", base / "archive", {}));
  must(storage::import_checkpoint(store, base / "archive", "imported", {}, 1 << 30));
  const auto imported = must(store.hold("imported"));
  CHECK(must(measure_tree(imported->directory)).entries == 1200);
  CHECK(fs::status(imported->directory).permissions() == fs::perms::none);
}

TEST_CASE_METHOD(Archives, "a member that reaches outside is refused") {
  const std::string secret = outside / "secret";
  const std::vector<std::vector<TarEntry>> hostile{
      {file("tree/../../../../outside/new")},
      {file(outside / "new")},
      {file("info")},
      {symlink("tree", outside), file("tree/new")},
      {symlink("tree/link", outside), file("tree/link/new")},
      {symlink("tree/link", "../../../../outside"), file("tree/link/deeper/new")},
      {file("tree/a/b"), symlink("tree/a", outside), file("tree/a/new")},
      {hard_link("tree/link", secret)},
      {hard_link("tree/link", "tree/../../../../outside/secret")},
      {symlink("tree/out", outside), hard_link("tree/link", "tree/out/secret")},
      {file("tree/" + std::string(300, 'x'))},
      {file("tree" + std::string(70000, '/') + "x")}};
  const std::string before = describe_tree(outside);
  for (const auto& members : hostile) {
    CAPTURE(members.back().path.substr(0, 80));
    forge(members);
    CHECK(error_of(import()).code == Errc::invalid_argument);
    check_nothing_imported();
    CHECK(describe_tree(outside) == before);
  }
}

TEST_CASE_METHOD(Archives, "a member replaces a symlink instead of writing through it") {
  const std::string secret = outside / "secret";
  const std::string before = describe_tree(outside);
  forge({symlink("tree/file", secret),
         file("tree/file"),
         symlink("tree/directory", outside),
         {.path = "tree/directory", .mode = S_IFDIR | 0777},
         file("tree/directory/new"),
         symlink("tree/link", secret),
         hard_link("tree/second", "tree/link"),
         {.path = "tree/device", .mode = S_IFCHR | 0666, .device = makedev(1, 3)},
         {.path = "tree/setuid", .mode = S_IFREG | 06755}});
  must(import());
  CHECK(describe_tree(outside) == before);
  CHECK(host_shell(tree_of("imported"), "find * -printf '%p %y %m,'") ==
        "directory d 777,directory/new f 644,file f 644,link l 777,second l 777,setuid f 755,");
}

TEST_CASE_METHOD(Archives, "an archive that expands past the limit is refused") {
  SECTION("by its content") {
    forge({file("tree/large", 2 << 20)});
  }
  SECTION("by the directories that it implies") {
    std::string path = "tree";
    for (int level = 0; level < 400; ++level) {
      path += "/d";
    }
    forge({file(path)});
  }
  const Error error = error_of(import(1 << 20));
  CHECK(error.code == Errc::resource_exhausted);
  CHECK_THAT(error.message, Contains("expands past"));
  check_nothing_imported();
  must(import(4 << 20));
}

TEST_CASE_METHOD(Archives, "a damaged or foreign file is refused") {
  save("head -c 300000 /dev/urandom > noise");
  must(storage::export_checkpoint(store, "saved", archive, {}));
  host_shell(
      base.path(),
      GENERATE("echo flip | dd of=checkpoint.tar.zst bs=1 seek=150000 conv=notrunc",
               "truncate -s 150000 *.zst", "truncate -s -2 *.zst", "truncate -s 0 *.zst",
               "seq 9999 > checkpoint.tar.zst", "tar --zstd -cf checkpoint.tar.zst outside"));
  CHECK(error_of(import()).code == Errc::invalid_argument);
  check_nothing_imported();
}

TEST_CASE_METHOD(Archives, "an archive that is cut between two members is refused") {
  save("echo one > a; echo two > b");
  must(storage::export_checkpoint(store, "saved", archive, {}));
  host_shell(base.path(), R"(mkdir parts; tar -C parts --zstd -xf checkpoint.tar.zst
                             tar -C parts -b 1 -cf whole hutch-checkpoint tree)");
  const std::string cut = GENERATE("1024", "2048");
  host_shell(base.path(), "head -c -" + cut + " whole > checkpoint.tar.zst");
  CHECK_THAT(error_of(import()).message, Contains("ends early"));
  CHECK(must(store.list()).size() == 1);
  host_shell(base.path(), "head -c -512 whole > checkpoint.tar.zst");
  must(import());
}

TEST_CASE_METHOD(Archives, "an export keeps in mind only the hard links to come, up to a bound") {
  save(R"(mkdir near far; for n in $(seq 100); do : > near/$n-a; ln near/$n-a near/$n-b
                                                  : > far/a-$n; ln far/a-$n far/b-$n; done)");
  const auto pack = [&](const char* folder) {
    const Fd sink{::open(archive.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
    storage::TarWriter writer{sink.get()};
    return storage::pack_tree(writer, tree_of("saved") / folder,
                              {.folder = "tree", .link_table_bytes = 1000}, {});
  };
  must(pack("near"));
  CHECK(error_of(pack("far")).code == Errc::resource_exhausted);
}

TEST_CASE_METHOD(Archives, "an import belongs to no epoch, so that no takeover starts from it") {
  forge({}, storage::encode_checkpoint({.name = "forged", .uid = "uid", .epoch = 9}));
  CHECK(must(import()).epoch == 0);
}

TEST_CASE_METHOD(Archives, "an archive of a newer format is refused") {
  forge({}, storage::Record{}.encode({.kind = "checkpoint", .version = 3}));
  CHECK_THAT(error_of(import()).message, Contains("upgrade Hutch"));
}

TEST_CASE_METHOD(Archives, "a failed export keeps the old file") {
  save("head -c 5M /dev/urandom > noise");
  SECTION("when cancelled") {
    base.write(archive, "old");
    std::stop_source stop;
    const storage::Watch watch{.on_progress = [&](const Progress&) { stop.request_stop(); },
                               .stop = stop.get_token()};
    CHECK(error_of(storage::export_checkpoint(store, "saved", archive, watch)).code ==
          Errc::cancelled);
    CHECK(base.read(archive) == "old");
  }
  SECTION("on a full disk") {
    if (!can_act_as_root()) {
      return;
    }
    const PrivateDisk disk;
    const fs::path target = disk.holder().write("disk/archive", "old");
    const Error error = error_of(storage::export_checkpoint(store, "saved", target, {}));
    CHECK(error.code == Errc::resource_exhausted);
    CHECK(host_shell(disk.path(), "ls -A; cat archive") == "archive\nold");
  }
}

}  // namespace
}  // namespace hutch::test
