#pragma once

#include <sys/types.h>

#include <string>

#include <support/temporary_directory.hpp>

namespace hutch::test {

struct Finished {
  /// As a shell shows it: 128 + n after signal n.
  int status = 0;
  bool signaled = false;
  std::string out{};
  std::string err{};
};

/// A bash script as a user would type it, with `hutch` on PATH and stdin at /dev/null. Its working
/// directory, HOME and TMPDIR are new, and go with it.
class Script {
 public:
  explicit Script(const std::string& text);
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  ~Script();

  /// Waits until its stdout holds `text`.
  void await_output(const std::string& text) const;

  pid_t pid() const { return pid_; }
  void signal(int number) const;
  Finished finish();

  /// Whether a sandbox's directory is in its TMPDIR.
  bool has_sandbox_files() const;

 private:
  TemporaryDirectory root_;
  pid_t pid_ = 0;
};

inline Finished sh(const std::string& text) {
  return Script{text}.finish();
}

}  // namespace hutch::test
