#pragma once

#include <functional>
#include <memory>

#include <hutch/embed/link.hpp>
#include <hutch/embed/pending.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::building {

/// The threads for `_async` work on templates, which belong to no runtime and cannot use one's.
struct Background {
  /// This link is never opened. It only runs the callbacks of `Pending::then`.
  std::shared_ptr<detail::RuntimeLink> link = std::make_shared<detail::RuntimeLink>();
  WorkerPool pool{"hutch-template"};

  ~Background() {
    pool.drain();
    link->drain();
  }
};

inline Background& background() {
  static Background shared;
  return shared;
}

template <class T>
Pending<T> in_background(std::function<Result<T>()> job) {
  const auto outcome = std::make_shared<detail::Outcome<T>>(background().link, detail::Needs{});
  background().pool.post(
      [job = std::move(job), outcome] { outcome->set(guarded("A callback", job)); });
  return Pending<T>{outcome};
}

}  // namespace hutch::building
