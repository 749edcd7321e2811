#include <hutch/providers/parts/guest/buffer_pool.hpp>

namespace hutch::guest {

char* BufferPool::space() {
  if (!current_) {
    const std::scoped_lock lock{mutex_};
    if (spares_.empty()) {
      current_ = std::make_unique_for_overwrite<Buffer>();
    } else {
      current_ = std::move(spares_.back());
      spares_.pop_back();
    }
  }
  return current_->data();
}

Bytes BufferPool::take(std::size_t size) {
  const std::string_view filled{current_->data(), size};
  if (size < buffer_bytes / 2) {
    return Bytes{std::string{filled}};
  }
  const auto recycle = [pool = shared_from_this()](Buffer* buffer) {
    pool->give_back(std::unique_ptr<Buffer>{buffer});
  };
  return {std::shared_ptr<Buffer>{current_.release(), recycle}, filled};
}

void BufferPool::give_back(std::unique_ptr<Buffer> buffer) {
  const std::scoped_lock lock{mutex_};
  if (spares_.size() < max_spares) {
    spares_.push_back(std::move(buffer));
  }
}

}  // namespace hutch::guest
