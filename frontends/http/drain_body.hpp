#pragma once

#include <functional>
#include <string_view>

#include <hutch/frontends/http/exchange.hpp>

namespace hutch::http {

/// Hands a request's body to `store`, a piece at a time and on a pool thread, so it may block.
inline Task<Result<void>> drain_body(Exchange& exchange,
                                     std::function<Result<void>(std::string_view)> store) {
  while (true) {
    HUTCH_AWAIT_LET(piece, exchange.read());
    if (piece.empty()) {
      co_return Result<void>{};
    }
    HUTCH_AWAIT(off_loop<Result<void>>([store, bytes = std::move(piece)] { return store(bytes); }));
  }
}

}  // namespace hutch::http
