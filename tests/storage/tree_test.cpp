#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <thread>

#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/entry_content.hpp>
#include <hutch/storage/ownership.hpp>
#include <hutch/storage/tree.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>

namespace hutch::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

struct Trees {
  TemporaryDirectory base;
  fs::path from = base / "from";
  fs::path to = base / "to";

  void make(const std::string& script) const {
    host_shell(base.path(), "mkdir from; cd from\n" + script);
  }
};

struct stat status_of(const fs::path& path) {
  struct stat status {};
  REQUIRE(::lstat(path.c_str(), &status) == 0);
  return status;
}

/// Leaves room for few more descriptors while it lives.
class FewDescriptors {
 public:
  FewDescriptors() {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit few{.rlim_cur = 48, .rlim_max = before_.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &few) == 0);
  }
  FewDescriptors(const FewDescriptors&) = delete;
  FewDescriptors& operator=(const FewDescriptors&) = delete;
  ~FewDescriptors() { ::setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

/// Goes down `depth` directories, making those that are missing.
Fd dig(const fs::path& top, int depth) {
  Fd directory = storage::open_directory(AT_FDCWD, top.c_str());
  for (int level = 0; level < depth; ++level) {
    ::mkdirat(directory.get(), "nest", 0755);
    directory = storage::open_directory(directory.get(), "nest");
  }
  REQUIRE(directory);
  return directory;
}

TEST_CASE_METHOD(Trees, "a copy keeps content, modes, times, links and odd names") {
  make(varied_tree);
  REQUIRE(::mknod((from / "socket").c_str(), S_IFSOCK | 0755, 0) == 0);
  must(copy_tree(from, to));
  CHECK(describe_tree(to) == describe_tree(from));
  CHECK(status_of(to / "file").st_ino == status_of(to / "deep/er/third").st_ino);
  CHECK(status_of(to / "file").st_ino != status_of(from / "file").st_ino);
}

TEST_CASE_METHOD(Trees, "a hard link from outside the tree leaves no trace in the copy") {
  make("echo shared > file; ln file ../outside");
  must(copy_tree(from, to));
  CHECK(host_shell(to, "ls -A; stat -c %h file") == "file\n1\n");
}

TEST_CASE_METHOD(Trees, "a copy keeps holes") {
  make(R"(truncate -s 1T hole; echo start > mixed; truncate -s 4M mixed; echo middle >> mixed
          truncate -s 8M mixed)");
  must(copy_tree(from, to));
  CHECK(describe_tree(to) == describe_tree(from));
  CHECK(must(measure_tree(to)).bytes < 1 << 20);
}

TEST_CASE_METHOD(Trees, "a copy keeps an overlay's deletions") {
  make("mkdir opaque; mknod deleted c 0 0; ln deleted also");
  REQUIRE(::setxattr((from / "opaque").c_str(), storage::opaque_attribute, "y", 1, 0) == 0);
  must(copy_tree(from, to));
  CHECK(storage::is_opaque(to / "opaque"));
  CHECK(storage::is_whiteout(status_of(to / "deleted")));
  CHECK(storage::is_whiteout(status_of(to / "also")));
}

TEST_CASE_METHOD(Trees, "root's copy keeps owners, or has a new one and then no setuid bit") {
  if (!can_act_as_root()) {
    return;
  }
  make("touch program; ln -s program link; mknod null c 1 3; chown -h 7:8 *; chmod 6755 program");
  must(copy_tree(from, base / "same"));
  CHECK(host_shell(base / "same", "stat -c '%n %u:%g %a' *") == "link 7:8 777\nprogram 7:8 6755\n");
  const auto give_away = [](const storage::TreeEntry& entry) {
    return storage::given_to({.user = 9, .group = 10}, entry.status);
  };
  must(copy_tree(from, to, {.ownership = give_away}));
  CHECK(host_shell(to, "stat -c '%u:%g %a' . *") == "9:10 755\n9:10 777\n9:10 755\n");
}

TEST_CASE_METHOD(Trees, "an ordinary user copies, measures and removes what they cannot read") {
  make(R"(mkdir -p shut/inner; seq 9999 > shut/inner/file; ln shut/inner/file later
          chmod 0 shut/inner/file shut/inner shut .)");
  const OrdinaryUser user{base.path()};
  must(copy_tree(from, to));
  for (const fs::path& tree : {from, to}) {
    CHECK(must(measure_tree(tree)).entries == 4);
    CHECK(status_of(tree).st_mode == S_IFDIR);
    fs::permissions(tree, fs::perms::owner_all);
    CHECK(status_of(tree / "shut").st_mode == S_IFDIR);
    CHECK(status_of(tree / "later").st_mode == S_IFREG);
    CHECK(status_of(tree / "later").st_size == 48888);
    must(remove_tree(tree));
    CHECK_FALSE(fs::exists(tree));
  }
}

TEST_CASE_METHOD(Trees, "copies of one unreadable tree at once all get its true modes") {
  make("mkdir shut; touch shut/a shut/b shut/c; chmod 0 shut/* shut");
  const OrdinaryUser user{base.path()};
  std::array<std::vector<Result<void>>, 4> copies;
  const auto name = [&](std::size_t thread, std::size_t round) {
    return base / std::to_string(thread * 100 + round);
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(copies.size());
    for (std::size_t thread = 0; thread < copies.size(); ++thread) {
      threads.emplace_back([&, thread] {
        for (std::size_t round = 0; round < 40; ++round) {
          copies[thread].push_back(copy_tree(from, name(thread, round)));
        }
      });
    }
  }
  for (std::size_t thread = 0; thread < copies.size(); ++thread) {
    for (std::size_t round = 0; round < 40; ++round) {
      must(copies[thread][round]);
      REQUIRE(status_of(name(thread, round) / "shut").st_mode == S_IFDIR);
    }
  }
  CHECK(status_of(from / "shut").st_mode == S_IFDIR);
}

TEST_CASE_METHOD(Trees, "nesting far past PATH_MAX takes few descriptors") {
  make("touch top");
  constexpr int depth = 3000;
  REQUIRE(::linkat(AT_FDCWD, (from / "top").c_str(), dig(from, depth).get(), "bottom", 0) == 0);
  const FewDescriptors few;
  must(copy_tree(from, to));
  CHECK(must(measure_tree(to)).entries == depth + 2);
  const Fd bottom = dig(to, depth);
  CHECK(status_of(storage::descriptor_path(bottom.get(), "bottom")).st_ino ==
        status_of(to / "top").st_ino);
  must(remove_tree(to));
  CHECK_FALSE(fs::exists(to));
}

TEST_CASE_METHOD(Trees, "a walk fails instead of following a moved directory out of the tree") {
  make("");
  const Fd bottom = dig(from, 30);
  REQUIRE(::mkfifoat(bottom.get(), "bottom", 0600) == 0);
  struct Mover : storage::TreeVisitor {
    int parent = -1;
    fs::path top;
    Result<void> visit(const storage::TreeEntry& /*bottom*/) override {
      REQUIRE(::renameat(parent, "nest", AT_FDCWD, (top / "moved").c_str()) == 0);
      return {};
    }
  } mover;
  const Fd middle = dig(from, 10);
  mover.parent = middle.get();
  mover.top = from;
  CHECK_THAT(error_of(walk_tree(from, mover, {})).message, Contains("was moved"));
}

TEST_CASE_METHOD(Trees, "swapping a directory for a symlink leads no walk outside") {
  make("mkdir directory ../outside; touch directory/own ../outside/secret; ln -s ../outside link");
  const std::jthread swapper{[&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      ::renameat2(AT_FDCWD, (from / "directory").c_str(), AT_FDCWD, (from / "link").c_str(),
                  RENAME_EXCHANGE);
      std::this_thread::yield();
    }
  }};
  for (int round = 0; round < 200; ++round) {
    std::ignore = copy_tree(from, to);
    for (const auto& entry : fs::recursive_directory_iterator{to}) {
      REQUIRE(entry.path().filename() != "secret");
    }
    must(remove_tree(to));
  }
  std::ignore = remove_tree(from);
  CHECK(fs::exists(base / "outside/secret"));
}

TEST_CASE_METHOD(Trees, "removal takes a symlink and not what it points to") {
  make("mkdir ../outside; touch ../outside/kept; ln -s ../outside link; ln -s outside ../alias");
  must(remove_tree(from));
  must(remove_tree(base / "alias"));
  must(remove_tree(base / "never there"));
  CHECK(host_shell(base.path(), "find . | sort") == ".\n./outside\n./outside/kept\n");
}

TEST_CASE("no walk crosses a mount, even of the same file system") {
  if (!can_act_as_root()) {
    return;
  }
  const TemporaryDirectory other;
  other.write("kept", "kept");
  const PrivateDisk bound{"mount --bind " + other.path().string() + " disk; touch own"};
  const TemporaryDirectory copy;
  must(copy_tree(bound.holder().path(), copy.path()));
  CHECK(host_shell(copy.path(), "find . | sort") == ".\n./disk\n./own\n");
  CHECK(must(measure_tree(bound.holder().path())).entries == 1);
  CHECK_THAT(error_of(remove_tree(bound.holder().path())).message, Contains("mount at 'disk'"));
  CHECK(other.read("kept") == "kept");
  CHECK_FALSE(fs::exists(bound.holder() / "own"));
}

TEST_CASE_METHOD(Trees, "a copy crosses file systems, and says so when the disk is full") {
  if (!can_act_as_root()) {
    return;
  }
  const PrivateDisk small;
  make(varied_tree);
  must(copy_tree(from, small.path() / "fits"));
  CHECK(describe_tree(small.path() / "fits") == describe_tree(from));
  host_shell(from, "head -c 5M /dev/zero > large");
  const Error error = error_of(copy_tree(from, small.path() / "overflows"));
  CHECK(error.code == Errc::resource_exhausted);
  CHECK_THAT(error.message, Contains("No space left"));
}

TEST_CASE("a copy shares its blocks where the file system has reflinks") {
  if (!can_act_as_root()) {
    return;
  }
  const PrivateDisk xfs{"truncate -s 320M image; mkfs.xfs -q image; mount -o loop image disk"};
  host_shell(xfs.path(), "mkdir from; head -c 16M /dev/urandom > from/large; sync -f .");
  const auto free_before = fs::space(xfs.path()).free;
  must(copy_tree(xfs.path() / "from", xfs.path() / "to"));
  CHECK(fs::space(xfs.path()).free + (1 << 20) > free_before);
  host_shell(xfs.path(), R"(cmp from/large to/large; md5sum from/large > sum
                            echo changed | dd of=to/large conv=notrunc; md5sum -c sum)");
}

TEST_CASE_METHOD(Trees, "a copy can be cancelled in the middle of a file") {
  make("head -c 20M /dev/zero > large");
  std::stop_source stop;
  const auto cancel = [&](std::uint64_t /*bytes*/) {
    stop.request_stop();
    return Result<void>{};
  };
  const auto copied = copy_tree(from, to, {.stop = stop.get_token(), .on_progress = cancel});
  CHECK(error_of(copied).code == Errc::cancelled);
  CHECK(error_of(remove_tree(from, stop.get_token())).code == Errc::cancelled);
  CHECK(error_of(measure_tree(from, stop.get_token())).code == Errc::cancelled);
}

TEST_CASE_METHOD(Trees, "only a directory can be copied, and not into itself") {
  make("touch file");
  CHECK(error_of(copy_tree(base / "missing", to)).code == Errc::not_found);
  CHECK(error_of(copy_tree(from / "file", to)).code == Errc::invalid_argument);
  CHECK_THAT(error_of(copy_tree(from, from / "inner")).message, Contains("into itself"));
}

TEST_CASE_METHOD(Trees, "a measure counts a file with many names once") {
  make("head -c 1M /dev/urandom > file; ln file second; ln file third");
  const TreeSize size = must(measure_tree(from));
  CHECK(size.entries == 3);
  CHECK(size.bytes >> 20 == 1);
}

TEST_CASE_METHOD(Trees, "a swap puts a tree in place and hands back the old one") {
  base.write("from/file", "first");
  must(swap_tree(from, to, false));
  CHECK_FALSE(fs::exists(from));
  base.write("from/file", "second");
  must(swap_tree(from, to, true));
  CHECK(base.read("to/file") == "second");
  CHECK(base.read("from/file") == "first");
}

}  // namespace
}  // namespace hutch::test
