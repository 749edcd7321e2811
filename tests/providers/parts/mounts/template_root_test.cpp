#include <hutch/embed/runtime.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/storage/templates/template_store.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

namespace hutch::test {
namespace {

namespace fs = std::filesystem;

/// A template with an /etc and dpkg's database. Its programs come from a mount of the host's.
struct Templated {
  Templated() {
    source.write("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1200:1300::/home/app:/bin/sh\n");
    source.write("etc/group", "root:x:0:\napp:x:1300:\n");
    source.write("etc/motd", "old\n");
    source.write("etc/issue", "old\n");
    source.write("var/lib/dpkg/status", "");
    for (const std::string name : {"bin", "sbin", "lib", "lib64"}) {
      fs::create_symlink("usr/" + name, source / name);
    }
  }

  void import(const storage::ImportOptions& options = {}) const {
    must(storage::import_template(store.path(), "image", source.path(), options));
  }

  std::string output_of(std::string session, std::string shell) const {
    const auto run = must(must(runtime.sandbox(std::move(session))).exec({.shell = shell}));
    INFO(run.err);
    REQUIRE(run.ok());
    return run.out;
  }

  TemporaryDirectory source;
  TemporaryDirectory store;
  Runtime runtime{{.sandbox = [this](const SessionContext& session) {
    return local_sandbox({.id = session.id,
                          .mounts = {{.host = "/usr", .guest = "/usr", .read_only = true}},
                          .template_name = "image",
                          .template_directory = store.path()});
  }}};
};

}  // namespace

TEST_CASE_METHOD(Templated, "a sandbox's changes to its template are private, and kept") {
  import();
  CHECK(output_of("one", "echo new >> /etc/motd && rm /etc/issue && id -u") == "0\n");
  must(must(runtime.find("one")).stop());
  CHECK(output_of("one", "cat /etc/motd; test ! -e /etc/issue") == "old\nnew\n");
  CHECK(output_of("two", "cat /etc/motd /etc/issue") == "old\nold\n");
}

TEST_CASE_METHOD(Templated, "a template's symlinks do not move /proc, /dev or /tmp") {
  for (const std::string name : {"proc", "dev", "tmp"}) {
    source.write("elsewhere/" + name + "/file", "");
    fs::create_symlink("elsewhere/" + name, source / name);
  }
  import();
  CHECK(output_of("one", "stat -c %F /proc /dev /tmp; cat /proc/1/comm; ls /elsewhere/proc") ==
        "directory\ndirectory\ndirectory\nhutch-guest\nfile\n");
}

TEST_CASE_METHOD(Templated, "a template's root can install a simple package") {
  import();
  output_of("one", R"(set -e; cd /tmp; mkdir -p p/DEBIAN p/opt/hello
    printf '%s\n' 'Package: hello' 'Version: 1' 'Architecture: all' 'Maintainer: m' \
      'Description: d' > p/DEBIAN/control
    printf '#!/bin/sh\necho set up > /etc/hello\n' > p/DEBIAN/postinst
    echo hello > p/opt/hello/text
    chmod 755 p/DEBIAN p/DEBIAN/postinst; chmod 444 p/opt/hello/text
    dpkg-deb --build p hello.deb && dpkg --install hello.deb && dpkg --install hello.deb)");
  CHECK(output_of("one", "cat /opt/hello/text /etc/hello") == "hello\nset up\n");
  output_of("one", "dpkg --remove hello && test ! -e /opt/hello");
}

TEST_CASE_METHOD(Templated, "a template's variables, working directory and user apply") {
  import({.env = {{ "GREETING", "hi" }}, .working_directory = "/srv/app", .user = "app"});
  CHECK(output_of("one", "touch here ~/there && echo $GREETING $PWD $HOME $(id -u) $(id -g)") ==
        "hi /srv/app /home/app 1200 1300\n");
  CHECK(output_of("one", "grep CapEff /proc/self/status") == "CapEff:\t0000000000000000\n");
}

}  // namespace hutch::test
