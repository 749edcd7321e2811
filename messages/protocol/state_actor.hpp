#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/protocol/reply.hpp>

namespace hutch {

/// Work that another thread hands to an actor, to be done in its turn.
struct PostedTask {
  using Reply = Ok;
  static constexpr bool local_only = true;
  std::function<void()> run{};
};

/// What an actor's state may do with the actor around it.
class Self {
 public:
  Self(caf::scheduled_actor& actor, std::function<void()>& epilogue)
      : actor_(&actor), epilogue_(&epilogue) {}

  caf::actor_system& system() const { return actor_->system(); }

  caf::actor_id id() const { return actor_->id(); }

  /// A handle that keeps the actor alive.
  template <class Handle>
  Handle handle() const {
    return caf::actor_cast<Handle>(caf::strong_actor_ptr{actor_->ctrl()});
  }

  /// Returns a function that posts tasks to the actor from any thread, without keeping it alive.
  std::function<void(std::function<void()>)> task_sender() const;

  /// Has the state's `on_down` called when `other` ends.
  template <class Handle>
  void monitor(const Handle& other) const {
    actor_->monitor(other);
  }

  /// Has `task` run when the actor has ended and no longer uses its system. A monitor hears before
  /// that, while the thread that dropped the last handle, which can be any, is still in the system.
  void after_end(std::function<void()> task) const { *epilogue_ = std::move(task); }

  /// Ends the actor after the message in hand.
  void quit() const { actor_->quit(); }

 private:
  caf::scheduled_actor* actor_;
  std::function<void()>* epilogue_;
};

template <class State, class Requests>
class StateActor;

/// The typed actor around a `State`, which has a `handle(request, reply)` for each request,
/// `on_down(id)` and `on_exit_request()`. The state is destroyed when the actor ends.
template <class State, class... Requests>
class StateActor<State, TypeList<Requests...>> final
    : public Interface<TypeList<Requests..., PostedTask>>::base {
  using Base = typename Interface<TypeList<Requests..., PostedTask>>::base;

 public:
  template <class Arguments>
  StateActor(caf::actor_config& config, Arguments arguments) : Base(config) {
    state_.emplace(Self{*this, epilogue_}, std::move(arguments));
    this->set_down_handler([this](caf::down_msg& down) { state_->on_down(down.source.id()); });
    this->set_exit_handler([this](caf::exit_msg& /*exit*/) { state_->on_exit_request(); });
    // CAF's own handler would print to the host program's stdout.
    this->set_exception_handler([](std::exception_ptr& /*thrown*/) {
      return to_caf_error({Errc::internal, "An actor failed with an exception"});
    });
  }

  void on_exit() override { state_.reset(); }

  bool cleanup(caf::error&& reason, caf::execution_unit* host) override {
    const bool cleaned = Base::cleanup(std::move(reason), host);
    if (epilogue_) {
      std::exchange(epilogue_, {})();
    }
    return cleaned;
  }

 protected:
  typename Base::behavior_type make_behavior() override {
    return {Handler<Requests>{this}..., [](PostedTask& task) -> caf::delegated<Ok> {
              task.run();
              return {};
            }};
  }

 private:
  template <class Request>
  struct Handler {
    StateActor* receiver;

    caf::delegated<typename Request::Reply> operator()(Request& request) const {
      auto promise =
          std::make_shared<Promise>(receiver->ctrl(), *receiver->current_mailbox_element());
      receiver->state_->handle(std::move(request),
                               Reply<typename Request::Reply>{std::move(promise)});
      return {};
    }
  };

  std::function<void()> epilogue_;
  std::optional<State> state_;
};

/// Spawns a `State` that answers `Requests`. It takes no thread's time until its first message.
template <class Handle, class State, class Requests, class Arguments>
Handle spawn_actor(caf::actor_system& system, Arguments arguments) {
  return caf::actor_cast<Handle>(
      system.spawn<StateActor<State, Requests>, caf::lazy_init>(std::move(arguments)));
}

}  // namespace hutch
