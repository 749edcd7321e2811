#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/supervisor/cluster/peers/frames.hpp>

namespace hutch::cluster {
namespace {

Failure broken_rules() {
  return fail(Errc::internal, "it sent a malformed message");
}

}  // namespace

Result<void> Framer::send(Parcel parcel) {
  const auto size = parcel.bytes.size();
  if (size <= small_parcel_bytes && !lanes_.contains(parcel.lane)) {
    transmit_({std::move(parcel), size});
    return {};
  }
  if (size > max_parcel_bytes) {
    return fail(Errc::resource_exhausted, "A message between nodes may hold {}. Send it in parts",
                format_size(max_parcel_bytes));
  }
  // A small one is never refused, since it may be the error that stands in for a large reply.
  if (size > small_parcel_bytes && leaving_bytes_ + size > max_waiting_bytes) {
    return fail(Errc::resource_exhausted, "{} already waits to go to that node. Try again later",
                format_size(leaving_bytes_));
  }
  leaving_bytes_ += size;
  auto& lane = lanes_[parcel.lane];
  if (lane.empty()) {
    turns_.push_back(parcel.lane);
  }
  lane.push_back({std::move(parcel)});
  pump();
  return {};
}

void Framer::pump() {
  while (!turns_.empty() && in_flight_ < window_bytes) {
    const auto lane = lanes_.find(turns_.front());
    turns_.pop_front();
    auto& [parcel, sent] = lane->second.front();
    const auto size = parcel.bytes.size();
    auto piece = parcel.bytes.substr(sent, piece_bytes);
    sent += piece.size();
    in_flight_ += size > small_parcel_bytes ? piece.size() : 0;
    transmit_({{parcel.kind, parcel.number, parcel.lane, std::move(piece)}, size});
    if (sent == size) {
      leaving_bytes_ -= size;
      lane->second.pop_front();
    }
    if (lane->second.empty()) {
      lanes_.erase(lane);
    } else {
      turns_.push_back(lane->first);
    }
  }
}

Result<std::optional<Parcel>> Framer::receive(Frame frame) {
  if (frame.piece.kind == Kind::credit) {
    in_flight_ -= std::min<std::uint64_t>(frame.piece.number, in_flight_);
    pump();
    return std::nullopt;
  }
  if (frame.whole_size > small_parcel_bytes) {
    transmit_({{.kind = Kind::credit, .number = frame.piece.bytes.size()}});
  }
  if (frame.piece.bytes.size() == frame.whole_size) {
    return std::move(frame.piece);
  }
  return assemble(std::move(frame));
}

Result<std::optional<Parcel>> Framer::assemble(Frame frame) {
  const auto [entry, is_first] = arriving_.try_emplace(frame.piece.number);
  auto& [parcel, size] = entry->second;
  if (is_first) {
    size = frame.whole_size;
    arriving_bytes_ += size;
    if (size > max_parcel_bytes || arriving_bytes_ > max_waiting_bytes) {
      return broken_rules();
    }
    parcel = std::move(frame.piece);
    parcel.bytes.reserve(size);
  } else {
    parcel.bytes += frame.piece.bytes;
  }
  if (parcel.bytes.size() < size) {
    return std::nullopt;
  }
  if (parcel.bytes.size() > size) {
    return broken_rules();
  }
  arriving_bytes_ -= size;
  return std::move(arriving_.extract(entry).mapped().piece);
}

}  // namespace hutch::cluster
