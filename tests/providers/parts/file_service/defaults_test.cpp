#include <string>

#include <hutch/providers/file_system.hpp>
#include <support/checks.hpp>

TEST_CASE("a file system answers feature_not_supported for each operation that it leaves out") {
  const auto missing = [](const auto& result) {
    REQUIRE_FALSE(result);
    CHECK(result.error().code == hutch::Errc::feature_not_supported);
    return result.error().feature;
  };
  hutch::FileSystem files;
  CHECK(missing(files.read("/a", {})) == "files.read");
  CHECK(missing(files.write({}, {})) == "files.write");
  CHECK(missing(files.stat("/a", {})) == "files.stat");
  CHECK(missing(files.list("/a", 1, {})) == "files.list");
  CHECK(missing(files.make_directory("/a", {})) == "files.make_directory");
  CHECK(missing(files.move("/a", "/b", {})) == "files.move");
  CHECK(missing(files.remove("/a", {})) == "files.remove");
  CHECK(missing(files.open_read("/a", 0, {})) == "files.open_read");
  CHECK(missing(files.open_write("/a", {}, {})) == "files.open_write");
  CHECK(missing(files.watch("/a", false, {})) == "files.watch");
}
