// Compiles the sandbox's seccomp filter into a C++ initializer list, in the file that it is given.
// The filter allows what it does not name.

#include <fcntl.h>
#include <linux/filter.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace {

using Conditions = std::initializer_list<scmp_arg_cmp>;

// Newer than some libseccomp's tables. Calls from 424 on have one number on all architectures.
constexpr int fchmodat2_call = 452;
constexpr int open_tree_attr_call = 467;

// <linux/ioprio.h> is not valid C++.
constexpr int ioprio_who_user = 3;

void check(int result, const char* step) {
  if (result < 0) {
    std::fprintf(stderr, "make_filter: %s: %s\n", step, std::strerror(-result));
    std::exit(1);
  }
}

scmp_arg_cmp has_bits(unsigned argument, scmp_datum_t bits) {
  return {argument, SCMP_CMP_MASKED_EQ, bits, bits};
}

// The kernel ignores the upper half of an int, so the filter must too.
scmp_arg_cmp is_int(unsigned argument, scmp_datum_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, 0xffffffff, value};
}

scmp_arg_cmp is_not(unsigned argument, scmp_datum_t value) {
  return {argument, SCMP_CMP_NE, value, 0};
}

class Filter {
 public:
  Filter() {
    check(seccomp_attr_set(context_, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "BADARCH");
    // A binary tree, since loading a filter runs it once for every system call there is.
    check(seccomp_attr_set(context_, SCMP_FLTATR_CTL_OPTIMIZE, 2), "OPTIMIZE");
  }
  Filter(const Filter&) = delete;
  Filter& operator=(const Filter&) = delete;
  ~Filter() { seccomp_release(context_); }

  void deny(int call, Conditions conditions = {}, int error = EPERM) {
    check(seccomp_rule_add_array(context_, SCMP_ACT_ERRNO(error), call, conditions.size(),
                                 conditions.begin()),
          "adding a rule");
  }

  void deny(const char* name, Conditions conditions = {}, int error = EPERM) {
    const int call = seccomp_syscall_resolve_name(name);
    check(call == __NR_SCMP_ERROR ? -ENOSYS : 0, name);
    deny(call, conditions, error);
  }

  void write(const char* path) const {
    std::FILE* binary = std::tmpfile();
    std::FILE* text = std::fopen(path, "w");
    check(binary == nullptr || text == nullptr ? -errno : 0, path);
    check(seccomp_export_bpf(context_, fileno(binary)), "exporting");
    std::rewind(binary);
    for (sock_filter step{}; std::fread(&step, sizeof step, 1, binary) == 1;) {
      std::fprintf(text, "{%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    }
    check(std::fclose(binary) != 0 || std::fclose(text) != 0 ? -errno : 0, path);
  }

 private:
  scmp_filter_ctx context_ = seccomp_init(SCMP_ACT_ALLOW);
};

// Parts of the kernel that need no capability, that ordinary tools do without, and that are not
// namespaced or have a record of escapes.
void narrow_the_kernel(Filter& filter) {
  for (const char* name : {"add_key", "keyctl", "request_key", "bpf", "perf_event_open",
                           "userfaultfd", "syslog", "quotactl", "quotactl_fd", "fanotify_init"}) {
    filter.deny(name);
  }
  // These hide their arguments from a filter. Programs fall back when a call does not exist.
  for (const char* name : {"io_uring_setup", "clone3", "openat2"}) {
    filter.deny(name, {}, ENOSYS);
  }
  filter.deny("ioctl", {is_int(1, TIOCSTI)});
  filter.deny("ioctl", {is_int(1, TIOCLINUX)});
  // AF_VSOCK, for one, reaches past the network namespace.
  for (const char* name : {"socket", "socketpair"}) {
    filter.deny(name, {{0, SCMP_CMP_GT, AF_NETLINK, 0}}, EAFNOSUPPORT);
  }
  for (scmp_datum_t family = AF_INET + 1; family < AF_NETLINK; ++family) {
    if (family != AF_INET6) {
      filter.deny("socket", {{0, SCMP_CMP_EQ, family, 0}}, EAFNOSUPPORT);
    }
  }
}

// A new user namespace would grant capabilities. Every other kind, and any mount, needs one.
void keep_the_namespaces(Filter& filter) {
#ifdef __s390__
  constexpr unsigned clone_flags = 1;
#else
  constexpr unsigned clone_flags = 0;
#endif
  filter.deny("clone", {has_bits(clone_flags, CLONE_NEWUSER)});
  filter.deny("unshare", {has_bits(0, CLONE_NEWUSER)});
  for (const char* name : {"setns", "mount", "open_tree", "fsopen", "open_by_handle_at"}) {
    filter.deny(name);
  }
  filter.deny(open_tree_attr_call);
}

// Commands have the guest's uid, which is all that these calls ask for.
void protect_the_guest(Filter& filter) {
  filter.deny("prlimit64", {is_not(0, 0), is_not(2, 0)});
  for (const char* name :
       {"sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"}) {
    filter.deny(name, {is_int(0, 1)});
  }
  filter.deny("setpriority", {is_int(1, 1)});
  filter.deny("setpriority", {is_int(0, PRIO_USER)});
  filter.deny("ioprio_set", {is_int(1, 1)});
  filter.deny("ioprio_set", {is_int(0, ioprio_who_user)});
}

// A setuid or setgid file in a mount or a checkpoint would be one on the host too.
void forbid_setuid_files(Filter& filter) {
  for (const scmp_datum_t bit : {S_ISUID, S_ISGID}) {
    for (const char* name : {"chmod", "fchmod", "creat", "mknod"}) {
      filter.deny(name, {has_bits(1, bit)});
    }
    filter.deny("fchmodat", {has_bits(2, bit)});
    filter.deny(fchmodat2_call, {has_bits(2, bit)});
    filter.deny("mknodat", {has_bits(2, bit)});
    for (const scmp_datum_t creating : {O_CREAT, O_TMPFILE & ~O_DIRECTORY}) {
      filter.deny("open", {has_bits(1, creating), has_bits(2, bit)});
      filter.deny("openat", {has_bits(2, creating), has_bits(3, bit)});
    }
  }
}

}  // namespace

int main(int count, char** arguments) {
  check(count == 2 ? 0 : -EINVAL, "give the file to write");
  Filter filter;
  narrow_the_kernel(filter);
  keep_the_namespaces(filter);
  protect_the_guest(filter);
  forbid_setuid_files(filter);
  filter.write(arguments[1]);
}
