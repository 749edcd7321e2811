// Renaming directories that a sandbox inherits from its template.

#include <support/host_setup.hpp>
#include <support/owners.hpp>

#include "sandboxes.hpp"

namespace hutch::test {
namespace {

struct Inheriting {
  static LocalOptions options_for(const TemporaryDirectory& store) {
    const TemporaryDirectory source;
    host_shell(source.path(), R"(set -e; chmod 755 .
      for name in bin sbin lib lib64; do ln -s usr/$name $name; done
      mkdir -p etc app/old/inner/deep app/other app/empty app/many
      printf 'root:x:0:0::/root:/bin/sh\napp:x:1200:1300::/tmp:/bin/sh\n' >etc/passwd
      (cd app/many; seq 2000 | xargs touch); echo other >app/other/file
      cd app/old; echo one >file; ln file inner/link; ln -s file symlink; mkfifo fifo
      chmod 2750 inner; touch -d 2001-02-03 . inner file)");
    must(storage::import_template(store.path(), "image", source.path(), {}));
    return {.mounts = {{.host = "/usr", .guest = "/usr", .read_only = true}},
            .template_name = "image",
            .template_directory = store.path()};
  }

  std::string describe(const std::string& directory) const {
    return sandbox.output_of("cd " + directory +
                             R"(; find . -printf '%p %y %m %U:%G %T@ %l\n' | sort)");
  }

  TemporaryDirectory store;
  LocalBox sandbox{options_for(store)};
};

}  // namespace

TEST_CASE_METHOD(Inheriting, "an inherited directory is renamed with all that is in it") {
  sandbox.python("os.setxattr('/app/old/inner', 'user.note', b'kept'); os.mkdir('/app/old/own')");
  const auto before = describe("/app/old");
  if (GENERATE(true, false)) {
    sandbox.python("os.chdir('/app'); os.rename('old/', 'empty')");
  } else {
    must(sandbox.box.files().move("/app/old", "/app/empty"));
  }
  must(sandbox.box.stop());
  CHECK(describe("/app/empty") == before);
  CHECK(sandbox.output_of("cd /app; ls -A; echo two >>empty/file; cat empty/inner/link") ==
        "empty\nmany\nother\none\ntwo\n");
  CHECK(sandbox.python("print(os.getxattr('/app/empty/inner', 'user.note'))") == "b'kept'\n");
}

TEST_CASE_METHOD(Inheriting, "a rename of an inherited directory that must fail copies nothing") {
  // Copying a file up, or linking to it, would change this time.
  const std::string changed = "stat -c %z /app/many/* | sort -u";
  const auto before = sandbox.output_of("touch /app/file; " + changed);
  CHECK(sandbox.python(R"(
os.chdir('/app')
for target in 'other', 'file', 'many/inside', 'missing/new', '/tmp/new':
    attempt(os.rename, 'many', target)
print(libc.renameat2(-100, b'many', -100, b'empty', 1), errno.errorcode[ctypes.get_errno()])
)") == "ENOTEMPTY ENOTDIR EINVAL ENOENT EXDEV -1 EEXIST\n");
  CHECK(sandbox.output_of(changed) == before);
}

TEST_CASE_METHOD(Inheriting, "inherited directories change places, also in a changed root") {
  CHECK(sandbox.python(R"(
os.chroot('/app')
print(libc.renameat2(-100, b'/old', -100, b'/other', 2), open('/old/file').read(),
      open('/other/file').read(), sorted(os.listdir('/')))
)") == "0 other\n one\n ['empty', 'many', 'old', 'other']\n");
}

TEST_CASE_METHOD(Inheriting, "open files and the sandbox's own directories follow a rename") {
  CHECK(sandbox.python(R"(
os.mkdir('/app/old/own'); os.chdir('/app/old/own')
log = open('../file', 'a')
os.rename('/app/old', '/new')
log.write('two'); log.close()
print(os.getcwd(), open('/new/file').read())
)") == "/new/own one\ntwo\n");
}

TEST_CASE_METHOD(Inheriting, "a rename that is killed midway loses nothing") {
  sandbox.output_of(R"(cd /app; mv many moved &
    until ls -A | grep -q 'hutch-write\|moved'; do :; done; kill -9 $!; true)");
  CHECK(eventually([&] { return sandbox.output_of("ls -A /app | wc -l") == "4\n"; }));
  CHECK(sandbox.output_of("ls /app/m* | wc -l") == "2000\n");
}

TEST_CASE_METHOD(Inheriting, "renaming an inherited directory takes the usual rights", "[users]") {
  if (!has_subordinate_ids()) {
    return;
  }
  const std::string rename = R"(python3 -c 'import os; os.rename("/app/old", "/app/new")')";
  CHECK_THAT(sandbox.run(rename, "app").err, Catch::Contains("Permission denied"));
  sandbox.output_of("chown app /app; chown 7:8 /app/old/inner/deep");
  const auto before = describe("/app/old");
  if (GENERATE(true, false)) {
    sandbox.output_of(rename, "app");
  } else {
    must(sandbox.box.files().as("app").move("/app/old", "/app/new"));
    CHECK(error_of(sandbox.box.files().as("app").write("/etc/x", "")).code ==
          Errc::permission_denied);
  }
  CHECK(describe("/app/new") == before);
}

}  // namespace hutch::test
