#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <filesystem>

#include <harness/peer.hpp>

namespace hutch::bench {

std::string built_program(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

Peer::Peer(std::vector<std::string> program) {
  std::array ends{-1, -1};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    start_error_ = errno;
    return;
  }
  socket_.reset(ends[0]);
  const Fd theirs{ends[1]};
  std::vector<char*> argv;
  argv.reserve(program.size() + 1);
  for (auto& word : program) {
    argv.push_back(word.data());
  }
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  start_error_ = posix_spawn(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
}

Peer::~Peer() {
  socket_.reset();
  if (start_error_ == 0) {
    ::waitpid(pid_, nullptr, 0);
  }
}

Result<Seconds> Peer::run(const std::vector<std::string>& argv, PeerOutput output,
                          int times) const {
  if (start_error_ != 0) {
    return system_failure(start_error_, "Cannot start the peer");
  }
  std::string request{static_cast<char>(output), static_cast<char>(times)};
  for (const auto& word : argv) {
    request += word;
    request += '\0';
  }
  if (argv.empty() || request.size() > max_peer_request_bytes) {
    return fail(Errc::invalid_argument, "A peer's command is empty or too long");
  }
  PeerReply reply;
  if (::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0 ||
      ::recv(socket_.get(), &reply, sizeof reply, 0) != sizeof reply) {
    return fail(Errc::internal, "The peer has gone");
  }
  if (reply.error != 0) {
    return system_failure(reply.error, "Cannot run " + argv[0]);
  }
  if (reply.wait_status != 0) {
    return fail(Errc::internal, "{} failed, with wait status {}", argv[0], reply.wait_status);
  }
  return std::chrono::nanoseconds{reply.nanoseconds};
}

Sampler Peer::sampler(std::vector<std::string> argv, PeerOutput output) const {
  return [this, argv = std::move(argv), output] { return run(argv, output); };
}

}  // namespace hutch::bench
