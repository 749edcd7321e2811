#include <hutch/supervisor/cluster/node/loans.hpp>

namespace hutch::cluster {
namespace {

template <class Request>
std::uint64_t ticket_if(const caf::message& message) {
  if constexpr (requires(Request request) { request.terms; }) {
    if (const auto* request = peek<Request>(message)) {
      return request->terms.ticket;
    }
  }
  return 0;
}

template <class... Requests>
std::uint64_t ticket_of(const caf::message& message, TypeList<Requests...> /*list*/) {
  std::uint64_t ticket = 0;
  std::ignore = (((ticket = ticket_if<Requests>(message)) != 0) || ...);
  return ticket;
}

template <class... Requests>
bool is_one_of(const caf::message& message, TypeList<Requests...> /*list*/) {
  return ((peek<Requests>(message) != nullptr) || ...);
}

template <class Request>
Trace attach(caf::message& message, std::uint64_t spare_ticket) {
  if (ticket_if<Request>(message) == 0) {
    message.get_mutable_as<Request>(0).terms.ticket = spare_ticket;
  }
  return {.ticket = ticket_if<Request>(message), .attached = true};
}

}  // namespace

Trace trace(caf::message& request, std::uint64_t spare_ticket) {
  if (peek<request::Exec>(request) != nullptr) {
    return attach<request::Exec>(request, spare_ticket);
  }
  if (const auto* spawn = peek<request::Spawn>(request); spawn != nullptr && !spawn->keep) {
    return attach<request::Spawn>(request, spare_ticket);
  }
  if (const auto* next = peek<request::NextOutput>(request)) {
    return {.ticket = next->terms.ticket, .reads = next->subscription};
  }
  return {.ticket = ticket_of(request, SandboxRequests{})};
}

bool continues_work(const caf::message& request) {
  return is_one_of(request, Joined<ProcessRequests, StreamRequests>{}) &&
         !is_one_of(request, TypeList<request::Exec, request::Spawn>{});
}

void Loans::on_request(const caf::message& request) {
  if (const auto* unsubscribe = peek<request::Unsubscribe>(request)) {
    loans_.erase({Kind::subscription, unsubscribe->subscription});
  } else if (const auto* close = peek<request::CloseStream>(request)) {
    loans_.erase({Kind::stream, close->stream});
  }
}

void Loans::on_reply(const std::string& peer, const Trace& request, const caf::message& reply) {
  if (const auto* opened = peek<Opened>(reply)) {
    loans_[{Kind::stream, opened->stream}] = {peer};
  } else if (const auto* subscribed = peek<Subscribed>(reply)) {
    loans_[{Kind::subscription, subscribed->subscription}] = {peer};
  } else if (const auto* spawned = peek<Spawned>(reply);
             spawned != nullptr && spawned->subscription != 0) {
    loans_[{Kind::subscription, spawned->subscription}] = {peer,
                                                           request.attached ? request.ticket : 0};
  } else if (const auto* batch = peek<OutputBatch>(reply); batch != nullptr && batch->result) {
    loans_.erase({Kind::subscription, request.reads});
  }
}

std::vector<caf::message> Loans::recall(const PeerFilter& is_meant) {
  std::vector<caf::message> requests;
  std::erase_if(loans_, [&](const auto& item) {
    const auto& [key, loan] = item;
    if (!is_meant(loan.peer)) {
      return false;
    }
    if (loan.command != 0) {
      requests.push_back(pack(request::Cancel{loan.command}));
    }
    requests.push_back(key.first == Kind::stream ? pack(request::CloseStream{key.second})
                                                 : pack(request::Unsubscribe{key.second}));
    return true;
  });
  return requests;
}

}  // namespace hutch::cluster
