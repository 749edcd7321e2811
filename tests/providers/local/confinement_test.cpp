#include <sys/socket.h>
#include <sys/syscall.h>

#include <fmt/core.h>

#include <contract/watching.hpp>
#include <hutch/providers/parts/network/loopback.hpp>
#include <support/owners.hpp>
#include <support/temporary_directory.hpp>

#include "host_view.hpp"
#include "sandboxes.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;

struct Confined : LocalBox {
  // Some of these commands signal all that they can see, so first make sure of what that is.
  explicit Confined(const LocalOptions& options = {}) : LocalBox(options) {
    REQUIRE(output_of("cat /proc/1/comm") == "hutch-guest\n");
    REQUIRE(output_of("readlink /proc/self/ns/pid") !=
            std::filesystem::read_symlink("/proc/self/ns/pid").string() + "\n");
  }

  bool succeeds(std::string shell, Env env = {}) const {
    return must(box.exec({.shell = std::move(shell), .env = std::move(env)})).ok();
  }
};

/// Runs a test as the user of a plain sandbox, and again as a template's root.
struct Hostile : SmallTemplate, Confined {
  Hostile() : Confined(GENERATE(false, true) ? options() : LocalOptions{}) {}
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
  const Hostile sandbox;
  const auto seen = sandbox.output_of("env; cat /proc/*/environ 2>/dev/null; true");
  CHECK_THAT(seen, Contains("HOME=/") && !Contains("hunter2"));
}

TEST_CASE_METHOD(Hostile, "a command cannot see the host's files or another sandbox's") {
  const TemporaryDirectory directory;
  std::filesystem::permissions(directory.path(), std::filesystem::perms::all);
  CHECK_FALSE(succeeds("test -e \"$FILE\"", {{"FILE", directory.write("file", "host")}}));
  CHECK(output_of("ls -A /home /root /opt /etc/shadow /etc/ssl/private /sys/fs/cgroup 2>/dev/null |"
                  "grep -vxE '|user|/.*:'; true")
            .empty());
  CHECK(output_of("ls /sys/class/net") == "lo\n");

  Contract::output_of(must(runtime.sandbox("neighbour")),
                      "touch ~/theirs /tmp/theirs /dev/shm/theirs");
  CHECK(output_of("find / -name theirs -print -o -path /usr -prune 2>/dev/null; true").empty());
}

TEST_CASE_METHOD(Hostile, "a command sees only its own sandbox's processes") {
  Contract::output_of(must(runtime.sandbox("neighbour")), "sleep 100 &");
  CHECK(output_of("exec cat /proc/[0-9]*/comm") == "hutch-guest\nhutch-reaper\ncat\n");
}

TEST_CASE_METHOD(Hostile, "a command has a loopback of its own, and no other network") {
  const auto listener = must(listen_on_loopback(must(open_tcp_socket(AF_INET)), 0));
  CHECK(python("address = ('127.0.0.1', " + std::to_string(port_of(listener)) + R"()
attempt(socket.create_connection, address)
server = socket.create_server(address)
attempt(socket.create_connection, ('localhost', address[1]))
print([name for _, name in socket.if_nameindex()]))") == "ECONNREFUSED ok ['lo']\n");
}

TEST_CASE_METHOD(Confined, "the system's directories are read-only, and the rest is writable") {
  CHECK(python("for top in ['/usr/', '/bin/', '/etc/', '/etc/alternatives/', '/sys/', '/dev/']:\n"
               "    attempt(os.mkdir, top + 'new')") == "EROFS EROFS EROFS EROFS EROFS EROFS ");
  CHECK_FALSE(succeeds("echo >>/etc/passwd"));
  CHECK(succeeds("mkdir /workspace && touch /workspace/a ~/b /tmp/c /var/tmp/d /dev/shm/e /run/f"));
  must(box.snapshot("saved"));
  CHECK_FALSE(succeeds("rm -rf /workspace /home /var /bin /lib /lib64"));
  CHECK_FALSE(succeeds("ls /workspace"));
  must(box.restore("saved"));
  CHECK(output_of("ls /workspace; ls /run") == "a\nlock\nmachine-id\n");
}

TEST_CASE_METHOD(Confined, "a command's symlinks do not move the next start's mounts") {
  output_of("mkdir /tmp/lure; mv /home /old; ln -s /tmp/lure /home; echo kept >/old/user/file");
  must(box.stop());
  CHECK(output_of("cat ~/file; ls /tmp/lure") == "kept\n");
}

TEST_CASE_METHOD(Confined, "programs find a machine id, the CPUs and `python`") {
  CHECK(succeeds("grep -qxE '[0-9a-f]{32}' /etc/machine-id && lscpu && python -c pass"));
}

TEST_CASE_METHOD(Hostile, "empty files in memory are bounded too") {
  CHECK(python(R"(
room = os.statvfs('/dev/shm')
print(room.f_files * 1024 < room.f_blocks * room.f_frsize))") == "True\n");
}

TEST_CASE_METHOD(Confined, "the host's alternatives and certificates are in /etc") {
  for (const std::string folder : {"/etc/alternatives", "/etc/ssl/certs"}) {
    const auto entries = std::distance(std::filesystem::directory_iterator{folder}, {});
    CHECK(python("print(len(os.listdir('" + folder + "')))") == std::to_string(entries) + "\n");
  }
}

TEST_CASE_METHOD(Hostile, "the guest and the subreaper cannot be traced, read or limited") {
  CHECK(python("PTRACE = " + std::to_string(SYS_ptrace) + R"(
SEIZE = 0x4206
for pid in 1, os.getppid():
    attempt(syscall, PTRACE, SEIZE, pid, 0, 0)
    attempt(open, f'/proc/{pid}/mem', 'rb')
    attempt(os.readlink, f'/proc/{pid}/fd/0')
    attempt(resource.prlimit, pid, resource.RLIMIT_NOFILE, (0, 0))
    attempt(os.setpriority, os.PRIO_PROCESS, pid, 19)
    attempt(os.sched_setaffinity, pid, {0})
    attempt(open, f'/proc/{pid}/oom_score_adj', 'w')
attempt(resource.setrlimit, resource.RLIMIT_NOFILE, (64, 64)))") ==
        "EPERM EACCES EACCES EPERM EPERM EPERM EACCES EPERM EACCES EACCES EPERM EPERM EPERM EACCES "
        "ok ");
}

TEST_CASE_METHOD(Hostile, "a command can make no namespace, mount, device or odd socket") {
  CHECK(python(
            fmt::format("UNSHARE, KEYCTL, MOUNT = {}, {}, {}", SYS_unshare, SYS_keyctl, SYS_mount) +
            R"(
NEWUSER, NEWNS, NEWNET, CLONE3 = 0x10000000, 0x20000, 0x40000000, 435
for kind in NEWUSER, NEWNS, NEWNET:
    attempt(syscall, UNSHARE, kind)
attempt(syscall, MOUNT, b'none', b'/tmp', b'tmpfs', 0, 0)
attempt(os.mknod, '/tmp/disk', stat.S_IFBLK | 0o600, os.makedev(8, 0))
attempt(syscall, KEYCTL, 0, -3, 0)
attempt(socket.socket, socket.AF_INET, socket.SOCK_RAW, 1)
attempt(socket.socket, socket.AF_VSOCK)
attempt(syscall, CLONE3, struct.pack('8Q', NEWUSER, 0, 0, 0, 17, 0, 0, 0), 64)
attempt(open, '/proc/sys/user/max_user_namespaces', 'w'))") ==
        "EPERM EPERM EPERM EPERM EPERM EPERM EPERM EAFNOSUPPORT ENOSPC EROFS ");
}

TEST_CASE("a template's root has a few capabilities, and is nobody on the host") {
  const SmallTemplate image;
  const Confined sandbox{image.options()};
  // CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, SETPCAP, NET_BIND_SERVICE,
  // SYS_CHROOT and AUDIT_WRITE.
  CHECK(sandbox.output_of("grep -E 'CapPrm|CapBnd' /proc/self/status") ==
        "CapPrm:\t00000000200405fb\nCapBnd:\t00000000200405fb\n");
  CHECK(sandbox.python("print(min(int(line.split()[1]) for line in open('/proc/self/uid_map')))") ==
        fmt::format("{}\n", sandbox_owner().value_or(Owner{.user = ::geteuid()}).user));
  for (const char* change : {"echo x >/proc/sys/kernel/core_pattern", "echo h >/proc/sysrq-trigger",
                             "chmod 600 /dev/null", "hostname other", "touch /usr/x"}) {
    CHECK_FALSE(sandbox.succeeds(change));
  }
}

TEST_CASE("the process cap holds for all of a sandbox's users together", "[users]") {
  if (!has_subordinate_ids()) {
    return;
  }
  const SmallTemplate image;
  const Confined sandbox{image.options()};
  // Each of eight users stays below its own cap. The loops end by themselves if the other fails.
  const int reached = std::stoi(sandbox.python(R"(
import _thread, time
_thread.stack_size(65536)
total = 0
for user in range(2000, 2008):
    reader, writer = os.pipe()
    try:
        child = os.fork()
    except OSError:
        break
    if child == 0:
        os.setuid(user)
        try:
            for count in range(1800):
                _thread.start_new_thread(time.sleep, (100,))
        except RuntimeError:
            pass
        os.write(writer, b'%d' % count)
        time.sleep(100)
    total += int(os.read(reader, 9))
print(total))"));
  CHECK(reached > 8000);
  CHECK(reached < 10240);
}

TEST_CASE_METHOD(Hostile, "the guest cannot be stopped or killed from inside") {
  const auto guests = descendants("hutch-guest");
  output_of("kill -STOP 1; kill -TERM 1; kill -KILL 1");
  CHECK(must(box.exec({.shell = "kill -KILL -1; sleep 100"})).exit_code == 137);
  CHECK(output_of("echo fine") == "fine\n");
  CHECK(descendants("hutch-guest") == guests);
}

TEST_CASE_METHOD(Hostile, "a command that stops its parent escapes no kill") {
  const auto process = must(box.spawn({.shell = "echo $$; while :; do kill -STOP $PPID; done"}));
  const auto pid = await_output(process, "\n");
  CHECK(must(process.kill()));
  CHECK_FALSE(is_alive(box, pid));
  CHECK(must(box.exec({.shell = "kill -STOP $PPID; exit 3"})).exit_code == 3);
}

TEST_CASE_METHOD(Hostile, "a command that kills its parent dies with all its descendants") {
  const auto bystander = output_of("sleep 100 & echo $!");
  const auto run = must(box.exec({.shell = "setsid sleep 100 & echo $!; kill -KILL $PPID; wait"}));
  CHECK(run.ending == Ending::signaled);
  CHECK(run.exit_code == 137);
  CHECK_FALSE(is_alive(box, run.out));
  CHECK(is_alive(box, bystander));
}

TEST_CASE_METHOD(Hostile, "a kill catches a process that keeps changing its pid") {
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

TEST_CASE_METHOD(Hostile, "the process cap holds without a cgroup, and spares everything else") {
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
  CHECK(Contract::output_of(must(runtime.sandbox("neighbour")), "echo fine | cat") == "fine\n");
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
