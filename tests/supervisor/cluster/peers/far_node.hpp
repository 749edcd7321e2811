#pragma once

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include <hutch/platform/posix/fd.hpp>

#include "node.hpp"

namespace hutch::test {

/// A node called "far", in a process of its own, which runs `far_node.cpp`.
class FarNode {
 public:
  explicit FarNode(const std::filesystem::path& certificates,
                   const std::string& address = "127.0.0.1:0") {
    std::array<int, 2> ends{};
    REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    control_.reset(ends[0]);
    Fd theirs{ends[1]};
    auto setup = fmt::format("{}\n{}", certificates.string(), address);
    REQUIRE(::write(control_.get(), setup.data(), setup.size()) == std::ssize(setup));
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
    const std::array<const char*, 3> argv{"/proc/self/exe", "[far]", nullptr};
    const int failure =
        ::posix_spawn(&pid_, argv[0], &actions, nullptr, const_cast<char**>(argv.data()), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    REQUIRE(failure == 0);
    theirs.reset();
    std::array<char, 64> listening{};
    REQUIRE(::read(control_.get(), listening.data(), listening.size() - 1) > 0);
    peer_ = {"far", listening.data()};
  }
  FarNode(const FarNode&) = delete;
  FarNode& operator=(const FarNode&) = delete;
  ~FarNode() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  const cluster::Peer& peer() const { return peer_; }

  void stop() const {
    ::kill(pid_, SIGSTOP);
    ::waitpid(pid_, nullptr, WUNTRACED);
  }
  void resume() const { ::kill(pid_, SIGCONT); }

  std::chrono::nanoseconds cpu_time() const {
    clockid_t clock{};
    timespec used{};
    REQUIRE(::clock_getcpuclockid(pid_, &clock) == 0);
    REQUIRE(::clock_gettime(clock, &used) == 0);
    return std::chrono::seconds{used.tv_sec} + std::chrono::nanoseconds{used.tv_nsec};
  }

 private:
  Fd control_;
  pid_t pid_ = 0;
  cluster::Peer peer_;
};

}  // namespace hutch::test
