#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace hutch::test {

/// A loopback port that nothing listens on. It lies below the range that the kernel hands out, so
/// that it stays free while its server restarts.
std::uint16_t free_port();

struct PrivateEtcdOptions {
  std::size_t members = 1;
  /// `https` needs `--cert-file` and `--key-file` among the arguments.
  std::string scheme = "http";
  /// The address that clients reach it on. Its members always talk over loopback.
  std::string host = "127.0.0.1";
  std::vector<std::string> arguments{};
  /// A command that becomes etcd by `exec`, such as `nsenter --net=...`.
  std::vector<std::string> launcher{};
};

/// A launcher that lets a sibling process trace etcd, where the kernel's Yama module would not.
std::vector<std::string> traceable();

/// A real etcd of this program's own, which dies with it. Its members throw if it does not start.
class PrivateEtcd {
 public:
  /// Returns once it is ready.
  explicit PrivateEtcd(PrivateEtcdOptions options = {});
  PrivateEtcd(const PrivateEtcd&) = delete;
  PrivateEtcd& operator=(const PrivateEtcd&) = delete;
  ~PrivateEtcd();

  const std::string& url(std::size_t member = 0) const { return urls_.at(member); }
  const std::vector<std::string>& urls() const { return urls_; }

  /// Kills a member outright.
  void stop(std::size_t member = 0);

  /// Starts a stopped member with its data and its ports, and waits until it is ready.
  void start(std::size_t member = 0);

  void restart(std::size_t member = 0);

  /// Sends a running member a signal, such as SIGSTOP.
  void signal(int number, std::size_t member = 0) const;

  /// Posts JSON to a path beneath /v3/, and gives the answer, which may be a refusal.
  std::string post(const std::string& method, const std::string& body = "{}",
                   std::size_t member = 0) const;

  /// The first field called `name` in the answer to such a request.
  std::string field(const std::string& name, const std::string& method,
                    const std::string& body) const;

  /// Writes until etcd is at its quota, which the arguments should have made small.
  void fill() const;

  /// Removes what `fill` wrote, and then takes the steps that docs/cluster.md gives for a full
  /// etcd.
  void free_space() const;

  /// The member that leads the others.
  std::size_t leader() const;

  /// Holds up each `fdatasync` of a member, as a failing disk does, until the result is dropped.
  /// The member must have been started by `traceable()`.
  [[nodiscard]] std::shared_ptr<void> stall_disk(std::size_t member) const;

 private:
  class Process;

  void launch(std::size_t member);
  void await(std::size_t member) const;
  void clear_away();
  std::filesystem::path log_of(std::size_t member) const;

  PrivateEtcdOptions options_;
  std::filesystem::path directory_;
  std::vector<std::string> urls_;
  std::vector<std::string> peer_urls_;
  std::vector<std::unique_ptr<Process>> processes_;
};

}  // namespace hutch::test
