#include <zlib.h>

#include <hutch/frontends/e2b/codecs/gzip.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::e2b {
namespace {

constexpr int gzip_only = 16 + MAX_WBITS;

}  // namespace

GzipReader::GzipReader(std::uint64_t limit) : stream_(std::make_unique<z_stream>()), limit_(limit) {
  // If this fails, so does `inflate`.
  inflateInit2(stream_.get(), gzip_only);
}

GzipReader::~GzipReader() {
  inflateEnd(stream_.get());
}

void GzipReader::feed(std::string compressed) {
  input_ = std::move(compressed);
  stream_->next_in = reinterpret_cast<Bytef*>(input_.data());
  stream_->avail_in = static_cast<uInt>(input_.size());
}

Result<std::string> GzipReader::next() {
  std::string piece(max_piece_bytes, '\0');
  stream_->next_out = reinterpret_cast<Bytef*>(piece.data());
  stream_->avail_out = static_cast<uInt>(piece.size());
  int status = Z_OK;
  while (status != Z_BUF_ERROR && stream_->avail_out != 0) {
    if (complete_ && stream_->avail_in == 0) {
      break;
    }
    if (complete_) {
      inflateReset(stream_.get());
    }
    status = inflate(stream_.get(), Z_NO_FLUSH);
    complete_ = status == Z_STREAM_END;
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      return fail(Errc::invalid_argument, "The body is not valid gzip: {}",
                  stream_->msg != nullptr ? stream_->msg : zError(status));
    }
  }
  piece.erase(piece.size() - stream_->avail_out);
  produced_ += piece.size();
  if (produced_ > limit_) {
    return fail(Errc::invalid_argument,
                "The body expands to more than {} bytes; send it uncompressed", limit_);
  }
  return piece;
}

Result<void> GzipReader::finish() const {
  if (!complete_) {
    return fail(Errc::invalid_argument, "The gzip body is cut short");
  }
  return {};
}

}  // namespace hutch::e2b
