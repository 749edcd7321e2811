#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <contract/subject.hpp>
#include <hutch/providers/local/local.hpp>
#include <hutch/storage/templates/template_store.hpp>
#include <support/temporary_directory.hpp>

namespace hutch::test {

/// A template with little but an /etc. Its programs come from a mount of the host's.
struct SmallTemplate {
  explicit SmallTemplate(const std::string& user = "") {
    const TemporaryDirectory source;
    source.write("etc/passwd",
                 "root:x:0:0::/root:/bin/sh\napp:x:1200:1300::/home/app:/bin/sh\n"
                 "guest:x:1400:1400::/tmp:/bin/sh\n");
    source.write("etc/group", "root:x:0:\napp:x:1300:\nguest:x:1400:\nstaff:x:50:app\n");
    std::filesystem::permissions(source.path(), std::filesystem::perms{0755});
    for (const std::string name : {"bin", "sbin", "lib", "lib64"}) {
      std::filesystem::create_symlink("usr/" + name, source / name);
    }
    must(storage::import_template(store.path(), "small", source.path(), {.user = user}));
  }

  LocalOptions options(std::vector<Mount> mounts = {}) const {
    mounts.push_back({.host = "/usr", .guest = "/usr", .read_only = true});
    return {
        .mounts = std::move(mounts), .template_name = "small", .template_directory = store.path()};
  }

  TemporaryDirectory store;
};

/// A runtime whose sandboxes have these options, and one of them.
struct LocalBox {
  explicit LocalBox(const LocalOptions& options = {})
      : runtime({.sandbox = [options](const SessionContext&) { return local_sandbox(options); }}) {}

  ExecResult run(std::string shell, std::string user = "") const {
    return must(box.exec({.shell = std::move(shell), .user = std::move(user)}));
  }

  /// What shell text prints. It must succeed.
  std::string output_of(std::string shell, std::string user = "") const {
    const auto result = run(std::move(shell), std::move(user));
    INFO(result.err);
    REQUIRE(result.ok());
    return result.out;
  }

  /// What a Python program prints. Its `attempt(f, ...)` prints "ok" or the errno's name.
  std::string python(const std::string& program) const {
    const std::string prelude = R"(
import ctypes, errno, os, resource, socket, stat, struct
libc = ctypes.CDLL(None, use_errno=True)
def syscall(*arguments):
    result = libc.syscall(*(a if isinstance(a, bytes) else ctypes.c_long(a) for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), '')
    return result
def openat2(path, flags, mode=0, resolve=0, directory=-100):
    return syscall(437, directory, path.encode(), struct.pack('3Q', flags, mode, resolve), 24)
def attempt(function, *arguments):
    try:
        function(*arguments)
        print('ok', end=' ')
    except OSError as error:
        print(errno.errorcode[error.errno], end=' ')
)";
    const auto result = must(box.exec({.argv = {"python3", "-c", prelude + program}}));
    INFO(result.err);
    REQUIRE(result.ok());
    return result.out;
  }

  Runtime runtime;
  Sandbox box = must(runtime.sandbox("local"));
};

}  // namespace hutch::test
