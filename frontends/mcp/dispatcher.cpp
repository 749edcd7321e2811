#include <fmt/format.h>
#include <fmt/ranges.h>

#include <hutch/frontends/mcp/dispatcher.hpp>
#include <hutch/frontends/mcp/replies.hpp>

namespace hutch::mcp {
namespace {

std::string key_of(const Client& client, std::string_view request_id) {
  return fmt::format("{} {} {}", client.sandbox.uid(), client.id, request_id);
}

/// Gathers the answers to a batch into one.
class Batch {
 public:
  Batch(std::size_t size, Outlet outlet) : outlet_(std::move(outlet)), missing_(size) {}

  void add(std::string answer) {
    const std::scoped_lock lock{mutex_};
    if (!answer.empty()) {
      answers_.push_back(std::move(answer));
    }
    if (--missing_ == 0) {
      outlet_.answer(answers_.empty() ? "" : fmt::format("[{}]", fmt::join(answers_, ",")));
    }
  }

 private:
  Outlet outlet_;
  std::mutex mutex_;
  std::size_t missing_;
  std::vector<std::string> answers_;
};

void introduce(const Message& message, const Client& client, const Outlet& outlet) {
  client.sandbox.instructions_async().then([message, outlet](const Result<std::string>& text) {
    outlet.answer(text ? introduction_reply(message, *text)
                       : fault_reply(message.id, {Code::internal_error, text.error().message}));
  });
}

}  // namespace

void Dispatcher::dispatch(const Packet& packet, const Client& client, const Outlet& outlet) {
  Outlet each = outlet;
  if (packet.is_batch) {
    each.answer = [batch = std::make_shared<Batch>(packet.messages.size(), outlet)](
                      std::string answer) { batch->add(std::move(answer)); };
  }
  each.answer = [self = shared_from_this(), pass_on = std::move(each.answer)](std::string answer) {
    pass_on(std::move(answer));
    const std::scoped_lock lock{self->mutex_};
    --self->unanswered_;
    self->answered_.notify_all();
  };
  {
    const std::scoped_lock lock{mutex_};
    unanswered_ += packet.messages.size();
  }
  for (const auto& message : packet.messages) {
    dispatch(message, client, each);
  }
}

void Dispatcher::dispatch(const Message& message, const Client& client, const Outlet& outlet) {
  if (message.fault) {
    return outlet.answer(fault_reply(message.id, *message.fault));
  }
  switch (message.method) {
    case Method::initialize:
    case Method::discover:
      return introduce(message, client, outlet);
    case Method::listen:
      // Nothing that a client can subscribe to ever changes, so the subscription ends at once.
      outlet.notify(subscription_notification(message));
      return outlet.answer(subscription_reply(message));
    case Method::ping:
      return outlet.answer(empty_reply(message));
    case Method::list_tools:
      return outlet.answer(tools_reply(message, Tools{client.sandbox}.list()));
    case Method::call_tool:
      return call(message, client, outlet);
    case Method::cancel:
      cancel(message, client);
      return outlet.answer({});
    case Method::ignore:
      return outlet.answer({});
  }
}

void Dispatcher::call(const Message& message, const Client& client, const Outlet& outlet) {
  const auto key = key_of(client, message.id);
  const std::stop_source stop;
  if (const auto fault = register_call(key, stop)) {
    return outlet.answer(fault_reply(message.id, *fault));
  }
  ToolCallOptions options{
      .stop = stop.get_token(), .id = client.id.empty() ? "" : key, .port_url = client.port_url};
  if (!message.progress_token.empty()) {
    options.on_progress = [token = message.progress_token, notify = outlet.notify,
                           stop](const ToolProgress& progress) {
      if (!stop.stop_requested()) {
        notify(progress_notification(token, progress));
      }
    };
  }
  // A tool ends on a callback thread or on this one, so the answer needs no further hop.
  Tools{client.sandbox}
      .call_async(message.tool, message.arguments, std::move(options))
      .then([](const auto& task) { task(); },
            [self = shared_from_this(), key, stop, id = message.id,
             stateless = message.envelope.stateless,
             answer = outlet.answer](const Result<ToolResult>& result) {
              self->dismiss(key);
              answer(stop.stop_requested() && !self->winding_up_
                         ? ""
                         : call_reply(id, stateless, result));
            });
}

void Dispatcher::cancel(const Message& message, const Client& client) {
  const auto key = key_of(client, message.cancelled_id);
  if (!stop_call(key) && !client.id.empty()) {
    // Another node may be serving the call.
    Tools{client.sandbox}.cancel(key);
  }
}

void Dispatcher::call_off(const Packet& packet, const Client& client) {
  for (const auto& message : packet.messages) {
    if (message.wants_answer()) {
      stop_call(key_of(client, message.id));
    }
  }
}

// Says whether such a call was under way here.
bool Dispatcher::stop_call(const std::string& key) {
  std::unique_lock lock{mutex_};
  const auto found = calls_.find(key);
  auto stop = found == calls_.end() ? std::stop_source{std::nostopstate} : found->second;
  lock.unlock();
  stop.request_stop();
  return stop.stop_possible();
}

std::optional<Fault> Dispatcher::register_call(const std::string& key,
                                               const std::stop_source& stop) {
  const std::scoped_lock lock{mutex_};
  if (calls_.size() >= max_calls_) {
    return Fault{Code::internal_error, fmt::format("{} calls are under way already", max_calls_)};
  }
  if (!calls_.emplace(key, stop).second) {
    return Fault{Code::invalid_request, "A call with this id is under way already"};
  }
  return std::nullopt;
}

void Dispatcher::dismiss(const std::string& key) {
  const std::scoped_lock lock{mutex_};
  calls_.erase(key);
}

void Dispatcher::await_answers(Duration limit) {
  std::unique_lock lock{mutex_};
  answered_.wait_for(lock, limit, [&] { return unanswered_ == 0; });
}

std::size_t Dispatcher::wind_up() {
  winding_up_ = true;
  std::unique_lock lock{mutex_};
  auto calls = calls_;
  lock.unlock();
  std::size_t cancelled = 0;
  for (auto& [key, stop] : calls) {
    cancelled += stop.request_stop() ? 1 : 0;
  }
  return cancelled;
}

}  // namespace hutch::mcp
