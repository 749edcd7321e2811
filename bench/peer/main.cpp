// Runs programs and times them. Spawning from a large process is slower, which would flatter every
// ratio, so this one stays small. Its stdin is the socket to the benchmark.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <vector>

#include <hutch/platform/posix/fd.hpp>

#include "protocol.hpp"

namespace hutch::bench {
namespace {

void drain(int fd) {
  static std::array<char, std::size_t{256} << 10> buffer;
  while (::read(fd, buffer.data(), buffer.size()) > 0) {
  }
}

PeerReply time_program(char** argv, PeerOutput output, int null) {
  std::array ends{-1, -1};
  if (output == PeerOutput::piped && ::pipe2(ends.data(), O_CLOEXEC) != 0) {
    return {.error = errno};
  }
  const Fd reader{ends[0]};
  Fd writer{ends[1]};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, null, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, writer ? writer.get() : null, STDOUT_FILENO);

  PeerReply reply;
  pid_t pid = 0;
  const auto start = std::chrono::steady_clock::now();
  reply.error = posix_spawnp(&pid, argv[0], &actions, nullptr, argv, environ);
  if (reply.error == 0) {
    if (writer) {
      writer.reset();
      drain(reader.get());
    }
    ::waitpid(pid, &reply.wait_status, 0);
  }
  reply.nanoseconds = std::chrono::nanoseconds{std::chrono::steady_clock::now() - start}.count();
  posix_spawn_file_actions_destroy(&actions);
  return reply;
}

int serve() {
  const Fd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  static std::array<char, max_peer_request_bytes> request;
  while (true) {
    const auto size = ::read(STDIN_FILENO, request.data(), request.size());
    if (size < 3) {
      return 0;
    }
    std::vector<char*> argv;
    for (char* word = &request[2]; word < request.data() + size; word += std::strlen(word) + 1) {
      argv.push_back(word);
    }
    argv.push_back(nullptr);
    PeerReply reply;
    for (auto left = request[1]; left > 0 && reply.error == 0 && reply.wait_status == 0; --left) {
      const auto so_far = reply.nanoseconds;
      reply = time_program(argv.data(), static_cast<PeerOutput>(request[0]), null.get());
      reply.nanoseconds += so_far;
    }
    if (::write(STDIN_FILENO, &reply, sizeof reply) != sizeof reply) {
      return 1;
    }
  }
}

}  // namespace
}  // namespace hutch::bench

int main() {
  return hutch::bench::serve();
}
