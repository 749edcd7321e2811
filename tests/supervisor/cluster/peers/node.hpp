#pragma once

#include <algorithm>
#include <future>
#include <mutex>
#include <random>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/logger.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/supervisor/cluster/peers/peers.hpp>

#include "certificates.hpp"

namespace hutch::test {

inline const Error typed_error{Errc::feature_not_supported, "Why", Errc::timeout, "feature"};

/// A system that any thread may destroy, in any order with others.
struct System : caf::actor_system {
  explicit System(caf::actor_system_config& config) : caf::actor_system(config) {
    caf::logger::set_current_actor_system(nullptr);
  }
};

/// Its requests are (verb, text). It notes each, and echoes those of a verb that it does not know.
class Node {
 public:
  Node(const std::string& id, const std::filesystem::path& certificates,
       std::uint32_t version = cluster::message_version)
      : id_(id),
        peers_(must(cluster::Peers::start(
            system_, {.id = id,
                      .certificates = certificates,
                      .serve = [this](const std::string& /*peer*/, const caf::message& request,
                                      const cluster::PeerReply& reply) { serve(request, reply); },
                      .on_gone = [this](const std::string& peer) { note("gone " + peer); },
                      .log = [this](const LogRecord& record) { note(record.message); },
                      .version = version}))) {}

  cluster::Peer listen(const std::string& address = "127.0.0.1:0") {
    return {id_, fmt::format("127.0.0.1:{}", must(peers_->listen(address)))};
  }

  cluster::Peers& peers() { return *peers_; }
  caf::actor_system& system() { return system_; }

  std::future<Result<caf::message>> ask(const cluster::Peer& peer, const caf::message& request,
                                        const std::string& order = {}) {
    const auto reply = std::make_shared<std::promise<Result<caf::message>>>();
    peers_->ask(peer, order, request, [reply](auto got) { reply->set_value(std::move(got)); });
    return reply->get_future();
  }

  std::future<Result<caf::message>> ask(const cluster::Peer& peer, std::string verb,
                                        std::string text = {}, const std::string& order = {}) {
    return ask(peer, caf::make_message(std::move(verb), std::move(text)), order);
  }

  bool reaches(const cluster::Peer& peer) { return ask(peer, "ping").get().has_value(); }

  /// What has happened here, a line each.
  std::string notes() const {
    const std::lock_guard lock{mutex_};
    return notes_;
  }

  bool will_note(const std::string& text) const {
    return eventually([&] { return notes().find(text) != std::string::npos; });
  }

 private:
  struct Config : caf::actor_system_config {
    Config() {
      set("scheduler.policy", caf::atom("sharing"));
      cluster::Peers::configure(*this);
    }
  };

  void note(std::string_view line) {
    const std::lock_guard lock{mutex_};
    notes_ += fmt::format("{}\n", line);
  }

  void serve(const caf::message& request, const cluster::PeerReply& reply) {
    const auto verb = request.match_element<std::string>(0) ? request.get_as<std::string>(0) : "";
    note(verb);
    if (verb == "hang") {
      hanging_.push_back(reply);
    } else if (verb == "fail") {
      reply(Failure{typed_error});
      reply(request);
    } else if (verb == "notes") {
      reply(caf::make_message(notes()));
    } else if (verb != "drop") {
      reply(request);
    }
  }

  std::string id_;
  mutable std::mutex mutex_;
  std::string notes_;
  std::vector<cluster::PeerReply> hanging_;
  Config config_;
  System system_{config_};
  std::unique_ptr<cluster::Peers> peers_;
};

struct Pair {
  Certificates certificates;
  Node server{"server", certificates.path()};
  cluster::Peer peer = server.listen();
  Node client{"client", certificates.path()};
};

inline std::string noise(std::size_t size) {
  std::mt19937 random{7};
  std::string bytes(std::min<std::size_t>(size, 100'003), '\0');
  std::ranges::generate(bytes, [&] { return static_cast<char>(random()); });
  while (bytes.size() < size) {
    bytes += bytes.substr(0, size - bytes.size());
  }
  return bytes;
}

}  // namespace hutch::test
