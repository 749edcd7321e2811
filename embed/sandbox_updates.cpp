// The updates that run the application's function in the caller and commit by compare-and-swap.

#include <hutch/actors/sandbox.hpp>
#include <hutch/embed/call.hpp>
#include <hutch/embed/hook_bridge.hpp>
#include <hutch/embed/sandbox.hpp>

namespace hutch {
namespace {

template <class Get, class Set, class Edit>
Result<void> compare_and_swap(const detail::TargetPtr& target, Edit edit) {
  while (true) {
    HUTCH_LET(value, detail::call(target, Get{}).get());
    HUTCH_TRY(guarded("The update", [&]() -> Result<void> {
      edit(value);
      return {};
    }));
    HUTCH_LET(committed, detail::call(target, Set{std::move(value)}).get());
    if (committed) {
      return {};
    }
  }
}

Pending<void> on_callback_thread(const detail::TargetPtr& target,
                                 std::function<Result<void>()> update) {
  const auto outcome =
      std::make_shared<detail::Outcome<void>>(target->link, detail::Needs{.callback_thread = true});
  target->link->post([outcome, update = std::move(update)] { outcome->set(update()); });
  return Pending<void>{outcome};
}

}  // namespace

Result<void> Sandbox::set_env(const std::function<void(Env&)>& update) const {
  return compare_and_swap<request::GetEnv, request::SetEnv>(
      target_, [&](EnvOverlay& overlay) { update(overlay.env); });
}

Pending<void> Sandbox::set_env_async(std::function<void(Env&)> update) const {
  return on_callback_thread(
      target_, [self = *this, update = std::move(update)] { return self.set_env(update); });
}

Result<void> Sandbox::set_on_start(const std::function<Hook(Hook)>& update) const {
  using namespace sandbox_control;
  return compare_and_swap<GetOnStart, SetOnStart>(target_, [&](InstalledHook& installed) {
    installed.hook = detail::to_actor_hook(target_->link, update(detail::hook_in(installed.hook)));
  });
}

Pending<void> Sandbox::set_on_start_async(std::function<Hook(Hook)> update) const {
  return on_callback_thread(
      target_, [self = *this, update = std::move(update)] { return self.set_on_start(update); });
}

}  // namespace hutch
