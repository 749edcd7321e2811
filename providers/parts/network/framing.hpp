#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace hutch::net {

/// Finds where an HTTP body ends as its bytes pass, without changing or keeping them.
class Framing {
 public:
  static Framing of_length(std::uint64_t length);
  static Framing chunked() { return {State::size_start, 0}; }
  static Framing until_close() { return {State::until_close, UINT64_MAX}; }

  bool done() const { return state_ == State::done; }
  bool ends_at_close() const { return state_ == State::until_close; }

  /// How many of the next bytes belong to the body, or nothing if they are malformed.
  std::optional<std::size_t> take(std::string_view bytes);

  /// How many bytes may pass unseen, and then be counted with `skip`.
  std::uint64_t opaque() const;
  void skip(std::uint64_t count);

 private:
  enum class State : std::uint8_t {
    until_close,
    counted,
    size_start,
    size,
    extension,
    size_end,
    chunk,
    chunk_cr,
    chunk_lf,
    trailer_start,
    trailer,
    trailer_end,
    last_lf,
    done,
    malformed,
  };

  Framing(State state, std::uint64_t left) : state_(state), left_(left) {}

  State after(char byte);
  State after_in_size(char byte);

  State state_;
  std::uint64_t left_;
};

}  // namespace hutch::net
