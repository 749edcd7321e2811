#include <sys/prctl.h>
#include <sys/stat.h>

#include <hutch/embed/runtime.hpp>
#include <hutch/platform/posix/mount_table.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/storage/state_directory.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>
#include <support/temporary_directory.hpp>

namespace hutch::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

struct stat status_of(const fs::path& path) {
  struct stat status {};
  REQUIRE(::lstat(path.c_str(), &status) == 0);
  return status;
}

/// A local sandbox whose state and templates lie in `own`.
struct Guarded {
  void mount(const fs::path& from, std::string guest, bool read_only = false) const {
    must(box.add_mount({.host = from, .guest = std::move(guest), .read_only = read_only}));
  }

  ExecResult run(std::string shell) const { return must(box.exec({.shell = std::move(shell)})); }

  /// Stops and starts, and returns the last mount's error.
  std::string restart() const {
    must(box.stop());
    return must(box.start()).mounts.back().error;
  }

  TemporaryDirectory host;
  TemporaryDirectory own;
  Runtime runtime{{.sandbox =
                       [this](const SessionContext& session) {
                         return local_sandbox({.id = session.id,
                                               .limits = session.limits,
                                               .template_directory = own / "templates"});
                       },
                   .state_directory = own / "deep/state"}};
  Sandbox box = must(runtime.sandbox("guarded"));
};

}  // namespace

TEST_CASE_METHOD(Guarded, "new files in a mount belong to the directory's owner") {
  const bool root = ::geteuid() == 0;
  const Owner owner =
      root ? GENERATE(Owner{0, 0}, Owner{1234, 5678}) : Owner{::geteuid(), ::getegid()};
  REQUIRE(::chown(host.path().c_str(), owner.user, owner.group) == 0);
  mount(host.path(), "/data");
  REQUIRE(run("mkdir /data/made && echo x > /data/made/file").ok());
  must(box.files().write("/data/written", "x"));
  for (const auto* name : {"made", "made/file", "written"}) {
    const auto status = status_of(host / name);
    CHECK(Owner{status.st_uid, status.st_gid} == owner);
  }
}

TEST_CASE_METHOD(Guarded, "a public directory mounted read-only gives none of root's rights") {
  fs::permissions(host.write("secret", "x"), fs::perms::owner_read);
  fs::permissions(host.path(), fs::perms{0755});
  mount(host.path(), "/data", true);
  CHECK(run("ls /data").out == "secret\n");
  CHECK(run("cat /data/secret").ok() == (::geteuid() != 0));
}

TEST_CASE_METHOD(Guarded, "mounting leaves the host as it was") {
  const auto host_mounts = must(read_mount_table()).size();
  mount(own.path(), "/new/place");
  CHECK(restart().empty());
  CHECK(must(read_mount_table()).size() == host_mounts);
  CHECK(::prctl(PR_GET_DUMPABLE) == 1);
}

TEST_CASE_METHOD(Guarded, "starts with mounts side by side leave the host program dumpable") {
  std::vector<Pending<StartResult>> starts;
  for (const char* session : {"a", "b", "c", "d", "e", "f", "g", "h"}) {
    box = must(runtime.sandbox(session));
    mount(host.path(), "/a/b/c/d/e/f");
    starts.push_back(box.start_async());
  }
  for (auto& start : starts) {
    must(start.get());
  }
  CHECK(::prctl(PR_GET_DUMPABLE) == 1);
}

TEST_CASE_METHOD(Guarded, "read-only holds for the mounts beneath the directory") {
  const auto name = "hutch-test-" + make_uid();
  mount("/dev", "/host-dev", true);
  CHECK(restart().empty());
  CHECK_THAT(run("touch /host-dev/shm/" + name).err, Contains("Read-only"));
  CHECK_FALSE(fs::remove(fs::path{"/dev/shm"} / name));
  CHECK_FALSE(run("head -c 1 /host-dev/zero").ok());
}

TEST_CASE_METHOD(Guarded, "nothing leaves a setuid or setgid program in a mount") {
  mount(host.path(), "/data");
  REQUIRE(run("cp /bin/true /data/a").ok());
  CHECK_FALSE(run("chmod u+s /data/a").ok());
  CHECK_FALSE(run("chmod g+s /data/a").ok());
  run("install -m 6755 /bin/true /data/b");
  std::ignore = box.files().write_all({{.path = "/data/c", .content = "x", .mode = 06755}});
  for (const auto& entry : fs::directory_iterator{host.path()}) {
    CHECK((status_of(entry).st_mode & (S_ISUID | S_ISGID)) == 0);
  }
}

TEST_CASE_METHOD(Guarded, "a setuid program that was in a mount cannot be opened for writing") {
  fs::permissions(host.write("bin/program", "old"), fs::perms{04755});
  mount(host.path(), "/data");
  CHECK(run("cat /data/bin/program").out == "old");
  CHECK_THAT(run("true 3<> /data/bin/program").err, Contains("Read-only"));
  CHECK_FALSE(run("ln /data/bin/program /data/link").ok());
  CHECK(run("touch /data/bin/other").ok());

  REQUIRE(run("chmod 0 /data/bin").ok());
  CHECK(restart().empty());
  CHECK_FALSE(run("chmod 755 /data/bin; true 3<> /data/bin/program").ok());
}

TEST_CASE_METHOD(Guarded, "a mount hides the state directory and the template store") {
  own.write("deep/visible", "x");
  mount(own.path(), "/data", GENERATE(true, false));
  CHECK(restart().empty());
  own.write("templates/later", "x");
  CHECK(run("cd /data && find . | sort").out ==
        ".\n./deep\n./deep/state\n./deep/visible\n./templates\n");
  for (const auto* change : {"touch /data/deep/state/x", "touch /data/templates/x",
                             "mv /data/deep/state /data/deep/moved", "mv /data/deep /data/moved"}) {
    CHECK_FALSE(run(change).ok());
  }
}

TEST_CASE("a state directory among the system's directories is hidden", "[root]") {
  if (!can_act_as_root()) {
    return;
  }
  const PrivateDisk disk{"mount -t tmpfs none /usr/src; mkdir /usr/src/state; touch /usr/src/app"};
  {
    const Runtime runtime{{.sandbox = [](const SessionContext&) { return local_sandbox(); },
                           .state_directory = "/usr/src/state"}};
    const auto box = must(runtime.sandbox("one"));
    const auto found = must(box.exec({.shell = "find /usr/src | sort"}));
    CHECK(found.out == "/usr/src\n/usr/src/app\n/usr/src/state\n");
    CHECK(found.err.empty());
  }
  CHECK(::umount2("/usr/src", MNT_DETACH) == 0);
}

TEST_CASE_METHOD(Guarded, "a mount hides other runtimes' temporary state") {
  const auto parent = must(must(StateDirectory::open({}))->temporary_parent());
  mount(parent.parent_path(), "/data", true);
  CHECK(restart().empty());
  const auto later = must(StateDirectory::open({}));
  const auto listed = must(box.exec({.argv = {"ls", "-A", "/data" / parent.filename()}}));
  CHECK(listed.ok());
  CHECK(listed.out.empty());
}

TEST_CASE_METHOD(Guarded, "nothing in the state directory can be mounted, by any name") {
  fs::create_symlink(own / "deep/state", host / "link");
  mount(GENERATE(true, false) ? host / "link" : own / "deep/state", "/data", true);
  CHECK_THAT(restart(), Contains("state directory"));
  CHECK(run("ls -A /data").out.empty());
}

TEST_CASE_METHOD(Guarded, "a symlink in the sandbox does not redirect a mount") {
  host.write("file", "x");
  REQUIRE(run("mkdir /tmp/elsewhere && ln -s /tmp/elsewhere link").ok());
  const std::string guest = GENERATE("/home/user/link", "/home/user/link/data");
  mount(host.path(), guest);
  CHECK_THAT(restart(), Contains("/home/user/link is a symlink"));
  CHECK_FALSE(run("mkdir -p " + guest + "/astray").ok());
  CHECK(run("ls -A /tmp/elsewhere").out.empty());
}

TEST_CASE_METHOD(Guarded, "a symlink in a writable mount does not redirect another's source") {
  host.write("project/docs/file", "x");
  host.write("private/file", "x");
  mount(host / "project", "/project");
  mount(host / "project/docs", "/docs", true);
  REQUIRE(run("mv /project/docs /project/old && ln -s ../private /project/docs").ok());
  CHECK_THAT(restart(), Contains("is a symlink"));
  CHECK(run("ls -A /docs").out.empty());
}

TEST_CASE_METHOD(Guarded, "a read-only file in a writable mount can be neither changed nor moved") {
  mount(host.path(), "/project");
  mount(host.write(".git/config", "kept"), "/project/.git/config", true);
  CHECK(run("cd /project && touch .git/index && cat .git/config").out == "kept");
  CHECK(error_of(box.files().write("/project/.git/config", "new")).code == Errc::permission_denied);
  for (const std::string change :
       {"echo new > .git/config", "mv .git/index .git/config", "mv .git old", "rm -rf .git"}) {
    CHECK_FALSE(run("cd /project && " + change).ok());
  }
  REQUIRE(run("chmod 0 /project/.git").ok());
  restart();
  CHECK_FALSE(run("chmod 755 /project/.git; echo new > /project/.git/config").ok());
  fs::permissions(host / ".git", fs::perms::owner_all);
  CHECK(host.read(".git/config") == "kept");
}

TEST_CASE_METHOD(Guarded, "a mount that cannot be made says why, and the others still work") {
  const auto file = host.write("file", "here");
  REQUIRE(::mkfifo((host / "fifo").c_str(), 0600) == 0);
  mount(host / "fifo", "/fifo");
  mount(host.path(), "/proc/sys");
  mount(host.path(), "/usr/hutch-missing");
  mount(host.path(), "/lib/hutch-missing");
  mount(file, "/tmp");
  mount(host.path(), "/" + std::string(300, 'x'));
  mount(file, "/single");
  const auto mounts = must(box.start()).mounts;
  CHECK_THAT(mounts[0].error, Contains("neither a directory nor a regular file"));
  CHECK_THAT(mounts[1].error, Contains("/proc or /dev"));
  CHECK_THAT(mounts[2].error, Contains("Read-only"));
  CHECK(mounts[3].status == MountStatus::failed);
  CHECK_THAT(mounts[4].error, Contains("/tmp is a directory"));
  CHECK_THAT(mounts[5].error, Contains("too long"));
  CHECK(run("cat /single && echo new > /single").out == "here");
  CHECK(host.read("file") == "new\n");
}

TEST_CASE_METHOD(Guarded, "a working directory in a mount is made there") {
  const Runtime working{{.sandbox = [this](const SessionContext& session) {
    return local_sandbox({.id = session.id,
                          .working_directory = "/work/sub",
                          .mounts = {{.host = host.path(), .guest = "/work"}}});
  }}};
  CHECK(must(must(working.sandbox("one")).exec({.shell = "echo here > file"})).ok());
  CHECK(host.read("sub/file") == "here\n");
}

TEST_CASE_METHOD(Guarded, "a checkpoint leaves out what is under a mount, and so does a restore") {
  host.write("file", "old");
  mount(host.path(), "/home/user/data");
  REQUIRE(run("cat data/file").ok());
  must(box.snapshot("saved"));
  host.write("file", "new");
  must(box.restore("saved"));
  CHECK(run("cat data/file").out == "new");
  must(box.remove_mount("/home/user/data"));
  must(box.restore("saved"));
  CHECK(run("ls -A data").out.empty());
}

TEST_CASE_METHOD(Guarded, "what is in a mount does not count against the disk limit") {
  box = must(runtime.sandbox("small", {.limits = {.disk = 1 << 20}}));
  mount(host.path(), "/home/user/data");
  must(box.files().write("data/big", std::string(2 << 20, 'x')));
  CHECK(run("echo still > room").ok());
  CHECK(must(box.info()).usage.disk < 1U << 20);
}

}  // namespace hutch::test
