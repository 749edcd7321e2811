#include <filesystem>
#include <string>

#include <support/host_setup.hpp>

#include "engine_client.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;

/// A directory of the user 1000 that is to be mounted.
struct HostDirectory {
  HostDirectory() { host_shell(base.path(), "mkdir dir other; touch dir/f; chown -R 1000:1000 ."); }

  /// The change time shows even a change that was undone.
  std::string describe() const {
    return host_shell(base.path(), "find dir -printf '%p %U:%G %m %T@ %C@\\n' | sort");
  }

  /// Uses the usual image after a shell command and a line of a Dockerfile.
  void change_image(const std::string& name, const std::string& shell, const std::string& line) {
    docker_says({"run", "--name", name, "--network", "none", "hutch-busybox", "sh", "-c", shell});
    docker_says({"commit", "-c", line, name, name});
    docker_says({"rm", name});
    options.image = name;
  }

  /// What a command prints. The sandbox starts twice, and must leave the directory alone.
  std::string output_of(const std::string& shell) const {
    const auto before = describe();
    const auto runtime = runtime_with(options);
    const auto box = must(runtime.sandbox("s"));
    must(box.start());
    must(box.stop());
    const auto run = box.exec({.shell = shell});
    must(box.destroy());
    CHECK(describe() == before);
    return run ? run->out + run->err : run.error().message;
  }

  std::string refusal() const {
    const auto before = describe();
    const auto error = start_error(options);
    CHECK(error.code == Errc::mount_failed);
    CHECK(describe() == before);
    return error.message;
  }

  TemporaryDirectory base;
  std::filesystem::path dir = base / "dir";
  DockerOptions options = engine().options();
};

TEST_CASE_METHOD(HostDirectory, "a directory mounted as the home keeps its owner and mode") {
  host_shell(dir, "chmod 700 .");
  options.mounts = {{dir, GENERATE("/home/user", "/home//user/"), GENERATE(false, true)}};
  CHECK(output_of("pwd; ls; id -u") == "/home/user\nf\n1000\n");
}

TEST_CASE_METHOD(HostDirectory, "a directory mounted above the home gains no folder") {
  options.user = "1000:1000";
  options.mounts = {{dir, "/home", GENERATE(false, true)}};
  CHECK(output_of("pwd; ls") == "/home\nf\n");
}

TEST_CASE_METHOD(HostDirectory, "a symlink in the image leads no upload into a mount") {
  change_image("linked", "mkdir /srv; ln -s srv /home; ln -s /.hutch /way", "USER 1000");
  options.mounts = {{dir, GENERATE("/srv", "/srv/user")}};
  CHECK(output_of("ls") == "f\n");
  options.mounts = {{dir, "/way"}};
  CHECK_THAT(refusal(), Contains("/.hutch"));
}

TEST_CASE_METHOD(HostDirectory, "no working directory is made in a mount") {
  change_image("with-workdir", "mkdir -p /app/src", "WORKDIR /app/src");
  options.user = "1000:1000";
  options.mounts = {{dir, "/elsewhere"}};
  CHECK(output_of("pwd") == "/app/src\n");
  options.mounts = {{dir, "/app"}};
  CHECK(output_of("pwd") == "/app\n");
  options.working_directory = "/app/absent";
  CHECK_THAT(output_of("echo ran"), Contains("/app/absent") && !Contains("ran\n"));
}

TEST_CASE_METHOD(HostDirectory, "the engine makes no mount point in a mount") {
  const auto point = dir / "inner";
  SECTION("for another mount") {
    options.mounts = {{dir, "/work"}, {base / "other", "/work/inner"}};
  }
  SECTION("for a mount that failed") {
    options.mounts = {{dir, "/work"}, {base / "absent", "/work/inner"}};
  }
  SECTION("for a volume of the image") {
    change_image("with-inner-volume", "true", "VOLUME /work/inner");
    options.mounts = {{dir, "/work"}};
  }
  CHECK_THAT(refusal(), Contains(point.string() + " must exist"));
  std::filesystem::create_directory_symlink("absent", point);
  CHECK_THAT(refusal(), Contains("no symlink"));
  host_shell(dir, "rm inner; mkdir inner");
  CHECK(output_of("grep -c ' /work/inner ' /proc/mounts") == "1\n");
}

TEST_CASE_METHOD(HostDirectory, "neither the engine's files nor Hutch's programs go into a mount") {
  const std::string guest = GENERATE("/etc", "/dev", "/.hutch", "/.hutch/agent");
  options.mounts = {{dir, guest}};
  CHECK_THAT(refusal(), Contains(guest));
}

}  // namespace
}  // namespace hutch::test
