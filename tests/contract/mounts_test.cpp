#include <support/temporary_directory.hpp>

#include "subject.hpp"

namespace hutch::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;

struct Mounted : Contract {
  void mount(const fs::path& from, std::string guest, bool read_only = false) const {
    must(box.add_mount({.host = from, .guest = std::move(guest), .read_only = read_only}));
  }

  bool succeeds(std::string shell) const {
    return must(box.exec({.shell = std::move(shell)})).ok();
  }

  MountStatus only_status() const {
    const auto mounts = must(box.info()).mounts;
    REQUIRE(mounts.size() == 1);
    return mounts.front().status;
  }

  TemporaryDirectory host;
};

}  // namespace

TEST_CASE_METHOD(Mounted, "a writable mount works both ways and survives stop and start",
                 "[mounts][commands][files][unix]") {
  host.write("in", "from the host");
  mount(host.path(), "/work/data");
  CHECK(only_status() == MountStatus::pending);
  CHECK(output_of("cat /work/data/in; echo one > /work/data/out") == "from the host");
  CHECK(only_status() == MountStatus::mounted);

  must(box.stop());
  output_of("echo two >> /work/data/out");
  must(box.files().write("/work/data/sub/api", "three"));
  CHECK(host.read("out") == "one\ntwo\n");
  CHECK(host.read("sub/api") == "three");
}

TEST_CASE_METHOD(Mounted, "a read-only mount is so for commands and for the files API",
                 "[mounts][commands][files][unix]") {
  host.write("sub/file", "old");
  mount(host.path(), "/data", true);
  CHECK(output_of("cat /data/sub/file") == "old");
  for (const auto* change : {"echo new > /data/sub/file", "touch /data/new", "rm /data/sub/file",
                             "chmod 777 /data/sub", "mount -o remount,rw /data"}) {
    CHECK_FALSE(succeeds(change));
  }
  const auto files = box.files();
  CHECK(must(files.read("/data/sub/file")) == "old");
  CHECK(error_of(files.write("/data/sub/file", "new")).code == Errc::permission_denied);
  CHECK(error_of(files.remove("/data/sub")).code == Errc::permission_denied);
  CHECK(error_of(files.make_directory("/data/new")).code == Errc::permission_denied);
  CHECK(host.read("sub/file") == "old");
}

TEST_CASE_METHOD(Mounted, "a failed mount is reported, and its path is empty and read-only",
                 "[mounts][commands][unix]") {
  const std::string guest = GENERATE("/data", "/home/user/data");
  mount(host / "later", guest);
  const auto started = must(box.start());
  REQUIRE(started.mounts.size() == 1);
  CHECK(started.mounts[0].status == MountStatus::failed);
  CHECK_THAT(started.mounts[0].error, Contains((host / "later").string()));
  CHECK(only_status() == MountStatus::failed);
  CHECK(output_of("ls -A " + guest).empty());
  CHECK_FALSE(succeeds("touch " + guest + "/astray"));

  host.write("later/file", "here");
  must(box.stop());
  CHECK(output_of("cat " + guest + "/file") == "here");
  CHECK(only_status() == MountStatus::mounted);
}

TEST_CASE_METHOD(Mounted, "a running sandbox says when a change of mounts needs a restart",
                 "[mounts][commands][unix]") {
  host.write("file", "here");
  must(box.start());
  if (must(box.add_mount({.host = host.path(), .guest = "/data"})).needs_restart) {
    CHECK_FALSE(succeeds("cat /data/file"));
    must(box.stop());
  }
  CHECK(succeeds("cat /data/file"));
  if (must(box.remove_mount("/data")).needs_restart) {
    CHECK(only_status() == MountStatus::removing);
    must(box.stop());
  }
  CHECK_FALSE(succeeds("cat /data/file"));
  CHECK(host.read("file") == "here");
}

TEST_CASE_METHOD(Mounted, "mounts nest, in whatever order they were added",
                 "[mounts][commands][unix]") {
  host.write("outer/file", "outer ");
  host.write("outer/inner/covered", "");
  host.write("inner/file", "inner");
  mount(host / "inner", "/data/inner");
  mount(host / "outer", "/data", true);
  CHECK(output_of("cat /data/file /data/inner/file") == "outer inner");
  CHECK(succeeds("touch /data/inner/new"));
  CHECK_FALSE(succeeds("touch /data/new"));
  CHECK(fs::exists(host / "inner/new"));
}

TEST_CASE_METHOD(Mounted, "a mount's paths may hold any characters", "[mounts][commands][unix]") {
  const std::string name = "-a b'\"\n,:\\ü名";
  host.write(fs::path{name} / "file", "here");
  mount(host / name, "/" + name);
  CHECK(must(box.exec({.argv = {"cat", "/" + name + "/file"}})).out == "here");
}

TEST_CASE_METHOD(Mounted, "destroy deletes nothing under a mount", "[mounts][commands][unix]") {
  host.write("sub/file", "kept");
  mount(host.path(), "/home/user/project");
  CHECK(succeeds("cat /home/user/project/sub/file"));
  must(box.destroy());
  CHECK(host.read("sub/file") == "kept");
}

TEST_CASE_METHOD(Mounted, "a malformed mount is refused", "[mounts]") {
  for (const auto& bad : std::vector<Mount>{{.host = "relative", .guest = "/data"},
                                            {.host = host.path(), .guest = "data"},
                                            {.host = host.path(), .guest = "/data/../etc"},
                                            {.host = host.path(), .guest = "/"}}) {
    CHECK(error_of(box.add_mount(bad)).code == Errc::invalid_argument);
  }
  CHECK(must(box.info()).mounts.empty());
}

}  // namespace hutch::test
