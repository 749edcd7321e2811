#include <sys/socket.h>
#include <sys/syscall.h>

#include <fmt/core.h>

#include <contract/watching.hpp>
#include <hutch/providers/parts/network/loopback.hpp>
#include <support/temporary_directory.hpp>

#include "host_view.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;

struct Confined : Contract {
  // Some of these commands signal all that they can see, so first make sure of what that is.
  Confined() {
    REQUIRE(output_of("cat /proc/1/comm") == "hutch-guest\n");
    REQUIRE(output_of("readlink /proc/self/ns/pid") !=
            std::filesystem::read_symlink("/proc/self/ns/pid").string() + "\n");
  }

  bool succeeds(std::string shell, Env env = {}) const {
    return must(box.exec({.shell = std::move(shell), .env = std::move(env)})).ok();
  }

  /// What a Python program prints. Its `attempt(f, ...)` prints "ok" or the errno's name.
  std::string python(const std::string& program) const {
    const std::string prelude = R"(
import ctypes, errno, os, resource, socket
libc = ctypes.CDLL(None, use_errno=True)
def syscall(*arguments):
    if libc.syscall(*map(ctypes.c_long, arguments)) < 0:
        raise OSError(ctypes.get_errno(), '')
def attempt(function, *arguments):
    try:
        function(*arguments)
        print('ok', end=' ')
    except OSError as error:
        print(errno.errorcode[error.errno], end=' ')
)";
    const auto run = must(box.exec({.argv = {"python3", "-c", prelude + program}}));
    INFO(run.err);
    REQUIRE(run.ok());
    return run.out;
  }
};

TEST_CASE_METHOD(Confined, "a command is `user` inside, and never root on the host") {
  CHECK(output_of("id -un; pwd; echo $HOME; hostname") ==
        "user\n/home/user\n/home/user\nsandbox\n");
  CHECK(output_of("grep -E 'CapPrm|CapEff|NoNewPrivs|Seccomp:' /proc/self/status") ==
        "CapPrm:\t0000000000000000\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n");

  await_output(must(box.spawn({.shell = "echo up; sleep 100"})), "up");
  const auto processes = descendants();
  REQUIRE(processes.size() >= 4);
  const auto id = std::to_string(::geteuid() == 0 ? sandbox_owner()->user : ::geteuid());
  for (const pid_t pid : processes) {
    CHECK(status_of(pid, "Uid") == fmt::format("{0}\t{0}\t{0}\t{0}", id));
  }
}

TEST_CASE("a command cannot see the host's environment") {
  ::setenv("HUTCH_TEST_SECRET", "hunter2", 1);
  const Confined sandbox;
  const auto seen = sandbox.output_of("env; cat /proc/*/environ 2>/dev/null; true");
  CHECK_THAT(seen, Contains("HOME=/home/user") && !Contains("hunter2"));
}

TEST_CASE_METHOD(Confined, "a command cannot see the host's files or another sandbox's") {
  const TemporaryDirectory directory;
  std::filesystem::permissions(directory.path(), std::filesystem::perms::all);
  CHECK_FALSE(succeeds("test -e \"$FILE\"", {{"FILE", directory.write("file", "host")}}));
  CHECK(output_of("ls /home") == "user\n");
  CHECK(output_of("ls -d /root /run /sys /etc/shadow /etc/ssl/private 2>/dev/null; true").empty());

  output_of(must(runtime.sandbox("neighbour")), "touch ~/theirs /tmp/theirs /dev/shm/theirs");
  CHECK(output_of("find / -name theirs -print -o -path /usr -prune 2>/dev/null; true").empty());
}

TEST_CASE_METHOD(Confined, "a command sees only its own sandbox's processes") {
  output_of(must(runtime.sandbox("neighbour")), "sleep 100 &");
  CHECK(output_of("exec cat /proc/[0-9]*/comm") == "hutch-guest\nhutch-reaper\ncat\n");
}

TEST_CASE_METHOD(Confined, "a command has a loopback of its own, and no other network") {
  const auto listener = must(listen_on_loopback(must(open_tcp_socket(AF_INET)), 0));
  CHECK(python("address = ('127.0.0.1', " + std::to_string(port_of(listener)) + R"()
attempt(socket.create_connection, address)
server = socket.create_server(address)
attempt(socket.create_connection, ('localhost', address[1]))
print([name for _, name in socket.if_nameindex()]))") == "ECONNREFUSED ok ['lo']\n");
}

TEST_CASE_METHOD(Confined, "only home and the temporary directories are writable") {
  CHECK(python("for top in ['/', '/usr/', '/usr/bin/', '/etc/', '/etc/alternatives/', '/home/']:\n"
               "    attempt(os.mkdir, top + 'new')") == "EROFS EROFS EROFS EROFS EROFS EROFS ");
  CHECK_FALSE(succeeds("echo >>/etc/passwd"));
  CHECK(succeeds("touch ~/a /tmp/b /var/tmp/c /dev/shm/d"));
}

TEST_CASE_METHOD(Confined, "the host's alternatives and certificates are in /etc") {
  for (const std::string folder : {"/etc/alternatives", "/etc/ssl/certs"}) {
    const auto entries = std::distance(std::filesystem::directory_iterator{folder}, {});
    CHECK(python("print(len(os.listdir('" + folder + "')))") == std::to_string(entries) + "\n");
  }
}

TEST_CASE_METHOD(Confined, "the guest and the subreaper cannot be traced, read or limited") {
  CHECK(python("PTRACE = " + std::to_string(SYS_ptrace) + R"(
SEIZE = 0x4206
for pid in 1, os.getppid():
    attempt(syscall, PTRACE, SEIZE, pid, 0, 0)
    attempt(open, f'/proc/{pid}/mem', 'rb')
    attempt(os.readlink, f'/proc/{pid}/fd/0')
    attempt(resource.prlimit, pid, resource.RLIMIT_NOFILE, (0, 0))
attempt(os.setpriority, os.PRIO_PROCESS, 1, 19)
attempt(resource.setrlimit, resource.RLIMIT_NOFILE, (64, 64)))") ==
        "EPERM EACCES EACCES EPERM EPERM EACCES EACCES EPERM EPERM ok ");
}

TEST_CASE_METHOD(Confined, "the filter denies namespaces, odd sockets and setuid files") {
  CHECK(python("UNSHARE, KEYCTL = " + std::to_string(SYS_unshare) + ", " +
               std::to_string(SYS_keyctl) + R"(
NEWUSER = 0x10000000
attempt(syscall, UNSHARE, NEWUSER)
attempt(syscall, KEYCTL, 0, -3, 0)
attempt(socket.socket, socket.AF_VSOCK)
attempt(os.open, 'file', os.O_CREAT, 0o4755)
attempt(os.open, 'file', os.O_CREAT, 0o755)
attempt(os.chmod, 'file', 0o2755))") == "EPERM EPERM EAFNOSUPPORT EPERM ok EPERM ");
}

TEST_CASE_METHOD(Confined, "the guest cannot be stopped or killed from inside") {
  const auto guests = descendants("hutch-guest");
  output_of("kill -STOP 1; kill -TERM 1; kill -KILL 1");
  CHECK(must(box.exec({.shell = "kill -KILL -1; sleep 100"})).exit_code == 137);
  CHECK(output_of("echo fine") == "fine\n");
  CHECK(descendants("hutch-guest") == guests);
}

TEST_CASE_METHOD(Confined, "a command that stops its parent escapes no kill") {
  const auto process = must(box.spawn({.shell = "echo $$; while :; do kill -STOP $PPID; done"}));
  const auto pid = await_output(process, "\n");
  CHECK(must(process.kill()));
  CHECK_FALSE(is_alive(box, pid));
  CHECK(must(box.exec({.shell = "kill -STOP $PPID; exit 3"})).exit_code == 3);
}

TEST_CASE_METHOD(Confined, "a command that kills its parent dies with all its descendants") {
  const auto bystander = output_of("sleep 100 & echo $!");
  const auto run = must(box.exec({.shell = "setsid sleep 100 & echo $!; kill -KILL $PPID; wait"}));
  CHECK(run.ending == Ending::signaled);
  CHECK(run.exit_code == 137);
  CHECK_FALSE(is_alive(box, run.out));
  CHECK(is_alive(box, bystander));
}

TEST_CASE_METHOD(Confined, "a kill catches a process that keeps changing its pid") {
  const auto process = must(box.spawn({.argv = {"python3", "-uc", R"(
import os, time
if os.fork():
    time.sleep(100)
for hop in range(100000):
    if hop == 20:
        print('hopping')
    if os.fork():
        os._exit(0)
    os.setsid()
print('got away'))"}}));
  await_output(process, "hopping");
  CHECK(must(process.kill()));
  CHECK_THAT(must(process.wait()).out, !Contains("got away"));
  CHECK_THAT(output_of("cat /proc/[0-9]*/comm 2>/dev/null; true"), !Contains("python"));
}

TEST_CASE_METHOD(Confined, "the process cap holds without a cgroup, and spares everything else") {
  // Threads count as processes do, and are cheaper. The loop ends by itself if the cap fails.
  const auto storm = must(box.spawn({.argv = {"python3", "-uc", R"(
import _thread, time
_thread.stack_size(65536)
try:
    for count in range(3000):
        _thread.start_new_thread(time.sleep, (100,))
except RuntimeError:
    pass
print(count)
time.sleep(100))"}}));
  const int reached = std::stoi(await_output(storm, "\n"));
  CHECK(reached > 2000);
  CHECK(reached < 2048);
  CHECK(output_of("echo still") == "still\n");
  CHECK(output_of(must(runtime.sandbox("neighbour")), "echo fine | cat") == "fine\n");
  must(box.pause());
  must(box.stop());
}

TEST_CASE_METHOD(Confined, "ordinary tools work") {
  CHECK(output_of("bash -lc 'cat <(echo 1 2)' | awk '{ print $1 + $2 }'") == "3\n");
  CHECK(output_of("git init -q repo && cd repo && git -c user.name=a -c user.email=a@b.invalid "
                  "commit -q --allow-empty -m first && git log --format=%s") == "first\n");
  CHECK(output_of("echo 'int main() { return 42; }' >a.c && cc a.c && ./a.out; echo $?") == "42\n");
  CHECK(python(R"(
import concurrent.futures, multiprocessing
with multiprocessing.Pool(2) as pool, concurrent.futures.ThreadPoolExecutor(2) as threads:
    print(pool.map(abs, [-1, -2]), list(threads.map(abs, [-3]))))") == "[1, 2] [3]\n");
}

TEST_CASE_METHOD(Confined, "pip and npm install under home, on PATH") {
  python(R"(
import zipfile
with zipfile.ZipFile('tool-1-py3-none-any.whl', 'w') as wheel:
    wheel.writestr('tool.py', 'def main(): print("from pip")')
    wheel.writestr('tool-1.dist-info/METADATA', 'Metadata-Version: 2.1\nName: tool\nVersion: 1')
    wheel.writestr('tool-1.dist-info/WHEEL', 'Wheel-Version: 1.0\nRoot-Is-Purelib: true')
    wheel.writestr('tool-1.dist-info/entry_points.txt', '[console_scripts]\npytool = tool:main')
    wheel.writestr('tool-1.dist-info/RECORD', ''))");
  CHECK(output_of("pip install -q --no-index ./tool-1-*.whl && pytool && command -v pytool") ==
        "from pip\n/home/user/.local/bin/pytool\n");
  CHECK(output_of(R"(mkdir js && printf '#!/bin/sh\necho from npm' >js/run &&
      echo '{"name": "tool", "version": "1.0.0", "bin": {"jstool": "run"}}' >js/package.json &&
      npm install -g --offline --silent ./js && jstool && command -v jstool)") ==
        "from npm\n/home/user/.local/bin/jstool\n");
}

}  // namespace
}  // namespace hutch::test
