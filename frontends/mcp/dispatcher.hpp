#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include <hutch/embed/tools/tools.hpp>
#include <hutch/frontends/mcp/message.hpp>

namespace hutch::mcp {

/// The client that sent a packet.
struct Client {
  Sandbox sandbox;
  /// Distinguishes this client's request ids from other clients', on every node. It is empty if
  /// there is no other client.
  std::string id{};
  decltype(ToolCallOptions::port_url) port_url{};
};

/// Where the messages that a packet causes go. Both are called on any thread.
struct Outlet {
  std::function<void(std::string)> notify{};
  /// This is called once, after every notification. The text is empty if no answer is due.
  std::function<void(std::string)> answer{};
};

/// The protocol, for every transport. It keeps nothing but the calls under way, and never waits.
/// Thread-safe.
class Dispatcher : public std::enable_shared_from_this<Dispatcher> {
 public:
  explicit Dispatcher(std::size_t max_calls) : max_calls_(max_calls) {}

  void dispatch(const Packet& packet, const Client& client, const Outlet& outlet);

  /// Cancels those of a packet's calls that are still under way.
  void call_off(const Packet& packet, const Client& client);

  /// Waits up to this long until every message has been answered.
  void await_answers(Duration limit);

  /// Cancels and counts the calls under way. Unlike those that a client cancels, they are answered.
  std::size_t wind_up();

 private:
  void dispatch(const Message& message, const Client& client, const Outlet& outlet);
  void call(const Message& message, const Client& client, const Outlet& outlet);
  void cancel(const Message& message, const Client& client);
  bool stop_call(const std::string& key);
  std::optional<Fault> register_call(const std::string& key, const std::stop_source& stop);
  void dismiss(const std::string& key);

  const std::size_t max_calls_;
  std::mutex mutex_;
  std::condition_variable answered_;
  std::map<std::string, std::stop_source> calls_;
  std::size_t unanswered_ = 0;
  std::atomic<bool> winding_up_ = false;
};

}  // namespace hutch::mcp
