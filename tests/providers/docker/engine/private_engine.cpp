#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <engine/private_engine.hpp>
#include <stdexcept>

#include <hutch/storage/tree.hpp>

namespace hutch::test {

PrivateEngine::PrivateEngine(std::string hidden_controller) {
  std::string directory = "/var/tmp/hutch-engine-XXXXXX";
  std::array<int, 2> in{};
  std::array<int, 2> out{};
  if (::mkdtemp(directory.data()) == nullptr || ::pipe2(in.data(), O_CLOEXEC) != 0 ||
      ::pipe2(out.data(), O_CLOEXEC) != 0) {
    throw std::runtime_error{"Cannot prepare for a Docker engine"};
  }
  directory_ = directory;
  leash_.reset(in[1]);
  const Fd announcement{out[0]};

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, in[0], 0);
  ::posix_spawn_file_actions_adddup2(&actions, out[1], 1);
  std::string script = HUTCH_RUN_ENGINE;
  const std::array<char*, 4> arguments{script.data(), directory.data(), hidden_controller.data(),
                                       nullptr};
  // In a session of its own, it outlives a Ctrl-C for long enough to clean up.
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  ::posix_spawn(&pid_, script.c_str(), &actions, &attributes, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  ::close(in[0]);
  ::close(out[1]);

  for (char letter = 0; ::read(announcement.get(), &letter, 1) == 1 && letter != '\n';) {
    client_ += letter;
  }
  if (client_.empty()) {
    kill();
    std::ignore = remove_tree(directory_);
    throw std::runtime_error{"The Docker engine did not start; it needs root and Debian's apt"};
  }
}

PrivateEngine::~PrivateEngine() {
  kill();
  std::ignore = remove_tree(directory_);
}

void PrivateEngine::kill() {
  leash_.reset();
  if (pid_ > 0) {
    ::waitpid(std::exchange(pid_, 0), nullptr, 0);
  }
}

}  // namespace hutch::test
