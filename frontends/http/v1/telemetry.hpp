#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include <hutch/frontends/http/server.hpp>
#include <hutch/messages/log.hpp>
#include <hutch/messages/sandbox.hpp>

namespace hutch::http::v1 {

/// A server's metrics, and its log: one JSON object a line on stderr. It is given no path, query,
/// header or body, so it can leak none. A stalled stderr loses lines and delays nobody.
class Telemetry {
 public:
  explicit Telemetry(LogLevel least);
  ~Telemetry();

  /// Thread-safe.
  void log(const LogRecord& record) const;

  /// Only the server's loop may call these.
  void count_request(const RequestRecord& request);
  void count_connections(std::size_t open);
  /// Leaves out the counts of sandboxes if they could not be listed.
  std::string metrics_text(const Result<std::vector<SandboxInfo>>& sandboxes) const;

 private:
  struct Logger;
  struct Metrics;
  std::unique_ptr<Logger> logger_;
  std::unique_ptr<Metrics> metrics_;
};

}  // namespace hutch::http::v1
