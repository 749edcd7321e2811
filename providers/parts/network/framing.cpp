#include <algorithm>
#include <charconv>

#include <hutch/providers/parts/network/framing.hpp>

namespace hutch::net {

Framing Framing::of_length(std::uint64_t length) {
  return {length == 0 ? State::done : State::counted, length};
}

std::optional<std::size_t> Framing::take(std::string_view bytes) {
  std::size_t taken = 0;
  while (taken < bytes.size() && !done()) {
    if (const auto count = std::min<std::uint64_t>(opaque(), bytes.size() - taken); count > 0) {
      skip(count);
      taken += count;
      continue;
    }
    state_ = after(bytes[taken++]);
    if (state_ == State::malformed) {
      return std::nullopt;
    }
  }
  return taken;
}

std::uint64_t Framing::opaque() const {
  return ends_at_close() || state_ == State::counted || state_ == State::chunk ? left_ : 0;
}

void Framing::skip(std::uint64_t count) {
  if (ends_at_close()) {
    return;
  }
  left_ -= count;
  if (left_ == 0) {
    state_ = state_ == State::chunk ? State::chunk_cr : State::done;
  }
}

// Line ends are strict, so that no server can see another end of the body than the proxy does.
Framing::State Framing::after(char byte) {
  const auto expect = [&](char wanted, State next) {
    return byte == wanted ? next : State::malformed;
  };
  const auto in_line = [&](State more, State end) {
    return byte == '\r' || byte == '\n' ? expect('\r', end) : more;
  };
  switch (state_) {
    case State::size_start:
    case State::size:
      return after_in_size(byte);
    case State::extension:
      return in_line(State::extension, State::size_end);
    case State::size_end:
      return expect('\n', left_ == 0 ? State::trailer_start : State::chunk);
    case State::chunk_cr:
      return expect('\r', State::chunk_lf);
    case State::chunk_lf:
      return expect('\n', State::size_start);
    case State::trailer_start:
      return in_line(State::trailer, State::last_lf);
    case State::trailer:
      return in_line(State::trailer, State::trailer_end);
    case State::trailer_end:
      return expect('\n', State::trailer_start);
    case State::last_lf:
      return expect('\n', State::done);
    default:
      return State::malformed;
  }
}

Framing::State Framing::after_in_size(char byte) {
  if (unsigned digit = 0; std::from_chars(&byte, &byte + 1, digit, 16).ec == std::errc{}) {
    left_ = left_ * 16 + digit;
    return left_ >> 56 == 0 ? State::size : State::malformed;
  }
  if (state_ == State::size_start) {
    return State::malformed;
  }
  if (byte == ';' || byte == ' ') {
    return State::extension;
  }
  return byte == '\r' ? State::size_end : State::malformed;
}

}  // namespace hutch::net
