#pragma once

#include <concepts>
#include <functional>
#include <type_traits>
#include <utility>

#include <hutch/messages/error.hpp>

namespace hutch {

struct HookContext;
class Hook;

template <class Function>
concept HookFunction =
    !std::same_as<Function, Hook> && std::invocable<Function&, const HookContext&>;

/// The application's own step in a start, stop or destroy. It runs on a pool thread, takes a
/// `const HookContext&` and returns nothing or a `Result`. It fails with an error or by throwing.
class Hook {
 public:
  Hook() = default;

  template <HookFunction Function>
  Hook(Function function)  // NOLINT(google-explicit-constructor): a lambda is a hook
      : function_([function = std::move(function)](const HookContext& context) mutable {
          return call(function, context);
        }) {}

  /// Calling an empty hook succeeds, so a new hook can always call the one that it replaces.
  Result<void> operator()(const HookContext& context) const {
    return function_ ? function_(context) : Result<void>{};
  }

  explicit operator bool() const { return static_cast<bool>(function_); }

 private:
  template <class Function>
  static Result<void> call(Function& function, const HookContext& context) {
    if constexpr (std::is_void_v<std::invoke_result_t<Function&, const HookContext&>>) {
      function(context);
    } else if (auto result = function(context); !result) {
      return Failure{std::move(result.error())};
    }
    return {};
  }

  std::function<Result<void>(const HookContext&)> function_;
};

}  // namespace hutch
