#pragma once

#include <functional>
#include <optional>
#include <type_traits>

#include <hutch/messages/fail.hpp>

// An ordinary user cannot read, change or delete the files of their subordinate ids. Work on a
// sandbox's files is therefore done in a child that has entered `HostIds::user_namespace`.

namespace hutch::storage {
namespace every_owner {

/// Neither `work` may throw.
Result<void> enter(const std::function<void()>& work);
Result<void> step_out(const std::function<void()>& work);

template <class Work>
std::invoke_result_t<const Work&> run_by(decltype(enter)& way, const Work& work) {
  std::optional<std::invoke_result_t<const Work&>> result;
  HUTCH_TRY(way([&] { result = guarded("Work on a sandbox's files", work); }));
  return std::move(result).value_or(fail(Errc::internal, "Work on a sandbox's files was killed"));
}

}  // namespace every_owner

/// Returns the `Result` of `work`, which has root's rights over the files of all of this user's
/// sandboxes. It sees their ids as the host does, and any other id as the overflow id, 65534.
///
/// For an ordinary user with subordinate ids, `work` runs in a child that shares this program's
/// memory and descriptors, and dies with it. There it must start no thread, not even by posting to
/// a pool. For anyone else, and within another such call, it is simply called.
template <class Work>
auto as_every_owner(const Work& work) {
  return every_owner::run_by(every_owner::enter, work);
}

/// Within `as_every_owner`, has the thread that called that run `work`, with its own rights, and
/// returns the `Result`. Every callback goes through this. Elsewhere, `work` is simply called.
template <class Work>
auto as_caller(const Work& work) {
  return every_owner::run_by(every_owner::step_out, work);
}

/// Whether `as_every_owner` would give this thread rights that it lacks.
Result<bool> lacks_every_owners_rights();

}  // namespace hutch::storage
