#include <algorithm>
#include <utility>

#include <hutch/actors/processes/output_log.hpp>

namespace hutch {
namespace {

constexpr std::size_t small_chunk = 4096;

}  // namespace

void OutputLog::append(Bytes data) {
  size_ += data.size();
  end_ += data.size();
  if (data.size() < small_chunk) {
    tail_ += data.view();
    if (tail_.size() >= small_chunk) {
      seal_tail();
    }
  } else {
    seal_tail();
    chunks_.push_back(std::move(data));
  }
  trim();
}

void OutputLog::seal_tail() {
  if (!tail_.empty()) {
    chunks_.emplace_back(std::exchange(tail_, {}));
  }
}

void OutputLog::trim() {
  while (size_ > capacity_) {
    const auto excess = size_ - capacity_;
    if (chunks_.empty()) {
      tail_.erase(0, excess);
      size_ -= excess;
    } else if (auto& oldest = chunks_.front(); oldest.size() > excess) {
      oldest = oldest.slice(excess);
      size_ -= excess;
    } else {
      size_ -= oldest.size();
      chunks_.pop_front();
    }
  }
}

std::vector<Bytes> OutputLog::chunks_from(std::uint64_t offset) const {
  std::vector<Bytes> found;
  auto skip = std::clamp(offset, begin(), end()) - begin();
  for (const auto& chunk : chunks_) {
    if (skip < chunk.size()) {
      found.push_back(chunk.slice(skip));
    }
    skip -= std::min<std::uint64_t>(skip, chunk.size());
  }
  if (skip < tail_.size()) {
    found.emplace_back(tail_.substr(skip));
  }
  return found;
}

std::string OutputLog::text_from(std::uint64_t offset) const {
  std::string text;
  text.reserve(end() - std::clamp(offset, begin(), end()));
  for (const auto& chunk : chunks_from(offset)) {
    text += chunk.view();
  }
  return text;
}

}  // namespace hutch
