#include <sys/statvfs.h>

#include <fmt/core.h>

#include <contract/subject.hpp>
#include <support/host_setup.hpp>

namespace hutch::test {
namespace {

using Catch::Contains;

/// A runtime on a disk of 128 MiB and 4,000 inodes, of which it keeps an eighth.
struct SmallDisk {
  struct statvfs figures() const {
    struct statvfs figures {};
    REQUIRE(::statvfs(disk.path().c_str(), &figures) == 0);
    return figures;
  }

  std::uint64_t free_mebibytes() const { return figures().f_bavail * figures().f_frsize >> 20; }

  void check_stopped(const ExecResult& run) const {
    CHECK(run.ending == Ending::killed);
    CHECK_THAT(run.err, Contains("filling the host's disk"));
    CHECK(free_mebibytes() > 0);
    CHECK(figures().f_favail > 0);
  }

  PrivateDisk disk{"mount -t tmpfs -o size=128M,nr_inodes=4000,mode=700 none disk"};
  Runtime runtime{{.sandbox = subject().provider, .state_directory = disk.path()}};
  Sandbox filler = must(runtime.sandbox("filler"));
  Sandbox neighbour = must(runtime.sandbox("neighbour"));
};

/// Appends to stdout until the disk is full, slowly enough to be seen on a busy machine.
constexpr const char* steady_writer = "while head -c 1M /dev/zero; do sleep 0.01; done";

}  // namespace

TEST_CASE("a sandbox that fills the disk is stopped, its neighbour is not, and it can clean up",
          "[root]") {
  if (!can_act_as_root()) {
    return;
  }
  const SmallDisk small;
  const auto logger =
      must(small.neighbour.spawn({.shell = "while date >>log; do sleep 0.02; done"}));
  small.check_stopped(must(small.filler.exec({.shell = fmt::format("{} >big", steady_writer)})));

  CHECK(must(logger.info()).running);
  CHECK(Contract::output_of(small.neighbour, "echo small >file; cat file") == "small\n");
  must(small.neighbour.files().write("note", "small"));
  CHECK(Contract::output_of(must(small.runtime.sandbox("new")), "echo new >file; cat file") ==
        "new\n");

  // A restart forgives nothing.
  for (int round = 0; round < 2; ++round) {
    CHECK_FALSE(must(small.filler.exec({.shell = "echo more >>big"})).ok());
    CHECK(error_of(small.filler.files().write("more", "more")).code == Errc::resource_exhausted);
    CHECK(Contract::output_of(small.filler, "head -c 3 big | wc -c") == "3\n");
    must(small.filler.stop());
  }
  if (GENERATE(true, false)) {
    Contract::output_of(small.filler, "rm big");
  } else {
    must(small.filler.files().remove("big"));
  }
  Contract::output_of(small.filler, "head -c 8M /dev/zero >again");
}

TEST_CASE("a sandbox is stopped whichever way it fills the disk", "[root]") {
  if (!can_act_as_root()) {
    return;
  }
  const SmallDisk small;
  const auto shell = GENERATE(
      fmt::format("exec >gone; rm gone; {}", steady_writer),
      std::string{
          "i=0; while mkdir $i && (cd $i; touch $(seq 20)); do i=$((i + 1)); sleep 0.01; done"});
  CAPTURE(shell);
  small.check_stopped(must(small.filler.exec({.shell = shell})));
  Contract::output_of(small.filler, "rm -rf ./*");
  Contract::output_of(small.filler, "echo again >file");
}

TEST_CASE("a background process that fills the disk is stopped after its command has ended",
          "[root]") {
  if (!can_act_as_root()) {
    return;
  }
  const SmallDisk small;
  Contract::output_of(small.filler, fmt::format("({}) >big 2>/dev/null &", steady_writer));
  REQUIRE(eventually([&] { return must(small.filler.info()).usage.pids == 0U; }));
  CHECK(small.free_mebibytes() > 0);
  CHECK(small.free_mebibytes() < 16);
}

TEST_CASE("the files API does not write into the disk's reserve", "[root]") {
  if (!can_act_as_root()) {
    return;
  }
  const SmallDisk small;
  const auto files = small.filler.files();
  const std::string part(4 << 20, 'x');
  Result<void> written;
  if (GENERATE(true, false)) {
    for (int index = 0; written; ++index) {
      written = files.write(std::to_string(index), part);
    }
    CHECK(small.free_mebibytes() >= 15);
    CHECK(small.free_mebibytes() < 24);
  } else {
    const auto stream = must(files.open_write("big"));
    while (written) {
      written = stream.write(part);
    }
  }
  CHECK(error_of(written).code == Errc::resource_exhausted);
  CHECK_THAT(error_of(written).message, Contains("keeps for itself"));
}

TEST_CASE("sandboxes work on a disk that something else has nearly filled", "[root]") {
  if (!can_act_as_root()) {
    return;
  }
  const SmallDisk small;
  const auto bystander = must(small.neighbour.spawn({.shell = "echo up >file; sleep 600"}));
  host_shell(small.disk.path(), "head -c 116M /dev/zero >other");
  Contract::output_of(small.filler, "head -c 2M /dev/zero >modest; sleep 0.1");
  must(small.filler.files().write("note", std::string(1 << 20, 'x')));
  small.check_stopped(
      must(small.filler.exec({.shell = "while head -c 100K /dev/zero; do sleep 0.01; done >big"})));
  CHECK(must(bystander.info()).running);

  host_shell(small.disk.path(), "rm other");
  Contract::output_of(small.filler, "head -c 8M /dev/zero >again");
}

}  // namespace hutch::test
