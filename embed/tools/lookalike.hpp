#pragma once

#include <string>
#include <utility>

#include <hutch/embed/files.hpp>
#include <hutch/embed/tools/strand.hpp>

// A model types a name as it looks, and the real one may hold a narrow space, a curly quote or an
// accent that is a character of its own, as names from macOS do.
namespace hutch::tools {

/// Adds to a `not_found` the paths that exist and look like `path`, if there are any.
Task<Error> with_lookalikes(Files files, std::string path, Error error);

/// Waits for a call about `path`, and suggests real names if that is not there.
template <class T>
Task<Result<T>> suggesting_names(Files files, std::string path, Pending<T> call) {
  auto result = co_await std::move(call);
  if (!result && result.error().code == Errc::not_found) {
    auto looking = with_lookalikes(std::move(files), std::move(path), std::move(result.error()));
    result.error() = co_await looking;
  }
  co_return std::move(result);
}

}  // namespace hutch::tools
