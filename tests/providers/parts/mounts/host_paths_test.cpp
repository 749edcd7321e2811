#include <sys/stat.h>

#include <hutch/providers/parts/mounts/host_walk.hpp>
#include <hutch/providers/parts/mounts/setuid_scan.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

namespace hutch::test {

namespace fs = std::filesystem;
using Catch::Contains;

TEST_CASE("paths are compared name by name") {
  CHECK(normal_path("//a/./b//") == "/a/b");
  CHECK(normal_path("/..") == "/");
  CHECK(rebase("/a/b/c", "/a", "/x") == "/x/b/c");
  CHECK(rebase("/a", "/a", "/x") == "/x");
  CHECK(rebase("/a", "/", "/x") == "/x/a");
  CHECK_FALSE(lies_within("/ab", "/a"));
  CHECK_FALSE(lies_within("/a", "/a/b"));
}

TEST_CASE("a host path's symlinks are followed unless a sandbox could have made them") {
  const TemporaryDirectory host;
  host.write("real/sub/file", "");
  fs::create_symlink("real/sub", host / "relative");
  fs::create_symlink(host / "real", host / "absolute");
  fs::create_symlink("sub", host / "real/planted");
  fs::create_symlink("loop", host / "loop");
  const Paths writable{host / "real"};

  CHECK(must(resolve_host_path(host / "relative/", writable)) == host / "real/sub");
  CHECK(must(resolve_host_path(host / "relative/..", writable)) == host / "real");
  CHECK(must(resolve_host_path(host / "absolute/planted/file", {})) == host / "real/sub/file");
  CHECK_THAT(error_of(resolve_host_path(host / "absolute/planted/file", writable)).message,
             Contains("planted is a symlink"));
  CHECK(error_of(resolve_host_path(host / "loop", {})).code == Errc::invalid_argument);
  CHECK(error_of(resolve_host_path(host / "missing", {})).code == Errc::not_found);
}

TEST_CASE("a directory's aliases are those that bind mounts give it") {
  const auto mounts = parse_mount_table(
      "1 0 8:1 / / rw - ext4 a rw\n"
      "2 1 8:2 /homes /home rw - ext4 b rw\n"
      "3 1 8:2 / /disk rw - ext4 b rw\n"
      "4 1 8:2 /homes/me/state/part /part rw - ext4 b rw\n"
      "5 1 8:2 /homes/you /you rw - ext4 b rw\n"
      "6 1 8:2 / /covered rw - ext4 b rw\n"
      "7 6 0:9 / /covered rw - tmpfs c rw\n");
  CHECK(aliases_of("/home/me/state", mounts) ==
        Paths{"/home/me/state", "/disk/homes/me/state", "/part"});
}

TEST_CASE("the search for setuid files finds them, and what it cannot search") {
  const TemporaryDirectory host;
  const auto with_mode = [&](const fs::path& name, mode_t mode) {
    REQUIRE(::chmod(host.write(name, "").c_str(), mode) == 0);
    return host / name;
  };
  fs::path deep;
  for (int level = 0; level <= max_walk_depth; ++level) {
    deep /= "d";
  }
  const Paths expected{with_mode("a/setuid", 04555), with_mode("b/setgid", 02755), host / deep};
  with_mode(deep / "buried", 04755);
  with_mode("plain", 0755);
  with_mode("skipped/setuid", 04755);
  fs::create_symlink("a", host / "link");

  SetuidScan scan{.top = host.path(), .user = ::geteuid(), .skipped = {host / "skipped"}};
  CHECK_THAT(must(find_setuid_places(scan)), Catch::UnorderedEquals(expected));
  CHECK(must(find_setuid_places({.top = expected[0], .user = ::geteuid()})) == Paths{expected[0]});
  CHECK(must(find_setuid_places({.top = host / "a", .user = ::geteuid() + 1})).empty());

  for (std::size_t count = 0; count < max_setuid_places; ++count) {
    with_mode(std::to_string(count), 04755);
  }
  CHECK_THAT(error_of(find_setuid_places(scan)).message, Contains("mount it read-only"));

  const std::stop_source stop;
  stop.request_stop();
  scan.stop = stop.get_token();
  CHECK(error_of(find_setuid_places(scan)).code == Errc::cancelled);
}

}  // namespace hutch::test
