#include <archive.h>
#include <archive_entry.h>
#include <zstd.h>

#include <algorithm>
#include <new>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/archive/raw_names.hpp>
#include <hutch/storage/archive/tar_writer.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch::storage {
namespace {

struct Release {
  void operator()(archive* handle) const {
    // Closing an unfinished archive would first pad its last member to its full size.
    archive_write_fail(handle);
    // Once it has failed, freeing alone would leak its output's state.
    archive_write_close(handle);
    archive_write_free(handle);
  }
  void operator()(archive_entry* header) const { archive_entry_free(header); }
  void operator()(ZSTD_CCtx* context) const { ZSTD_freeCCtx(context); }
};

template <class T>
std::unique_ptr<T, Release> own(T* allocated) {
  if (allocated == nullptr) {
    throw std::bad_alloc{};
  }
  return std::unique_ptr<T, Release>{allocated};
}

void fill(archive_entry* header, const TarEntry& entry, const std::vector<Extent>& extents) {
  archive_entry_copy_pathname(header, entry.path.c_str());
  archive_entry_set_mode(header, entry.mode);
  archive_entry_set_rdev(header, entry.device);
  archive_entry_set_size(header, entry.size);
  archive_entry_set_mtime(header, entry.modified.tv_sec, entry.modified.tv_nsec);
  if (!entry.symlink_target.empty()) {
    archive_entry_copy_symlink(header, entry.symlink_target.c_str());
  }
  if (!entry.hard_link_target.empty()) {
    archive_entry_copy_hardlink(header, entry.hard_link_target.c_str());
  }
  for (const auto& [name, value] : entry.attributes) {
    archive_entry_xattr_add_entry(header, name.c_str(), value.data(), value.size());
  }
  for (const Extent& extent : extents) {
    archive_entry_sparse_add_entry(header, extent.begin, extent.end - extent.begin);
  }
}

}  // namespace

/// Compresses with libzstd itself, because libarchive's filter writes no checksum.
class TarWriter::Stream {
 public:
  explicit Stream(int file) : file_(file) {
    ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
    archive_write_set_format_pax(handle());
    archive_write_set_format_option(handle(), "pax", "hdrcharset", "BINARY");
    // The other style of attribute header cannot hold every name.
    archive_write_set_format_option(handle(), "pax", "xattrheader", "LIBARCHIVE");
    archive_write_set_bytes_per_block(handle(), 0);
    archive_write_open(handle(), this, nullptr, receive, nullptr);
  }

  archive* handle() const { return handle_.get(); }

  Result<void> check(bool succeeded) const {
    if (write_errno_ != 0) {
      return system_failure(write_errno_, "Cannot write the archive");
    }
    if (!succeeded) {
      const char* reason = archive_error_string(handle());
      return fail(Errc::internal, "Cannot write the archive: {}", reason != nullptr ? reason : "");
    }
    return {};
  }

  bool compress(std::string_view bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer input{.src = bytes.data(), .size = bytes.size(), .pos = 0};
    std::size_t unflushed = 0;
    do {
      ZSTD_outBuffer output{.dst = buffer_.data(), .size = buffer_.size(), .pos = 0};
      unflushed = ZSTD_compressStream2(compressor_.get(), &output, &input, directive);
      const bool compressed = ZSTD_isError(unflushed) == 0;
      if (!compressed || !write_at(file_, {buffer_.data(), output.pos}, offset_)) {
        write_errno_ = compressed ? errno : ENOMEM;
        return false;
      }
      offset_ += static_cast<off_t>(output.pos);
    } while (directive == ZSTD_e_end ? unflushed != 0 : input.pos < input.size);
    return true;
  }

 private:
  static la_ssize_t receive(archive* /*handle*/, void* context, const void* bytes,
                            std::size_t size) {
    auto& self = *static_cast<Stream*>(context);
    const bool written = self.compress({static_cast<const char*>(bytes), size}, ZSTD_e_continue);
    return written ? static_cast<la_ssize_t>(size) : -1;
  }

  int file_;
  off_t offset_ = 0;
  int write_errno_ = 0;
  std::vector<char> buffer_ = std::vector<char>(ZSTD_CStreamOutSize());
  std::unique_ptr<ZSTD_CCtx, Release> compressor_ = own(ZSTD_createCCtx());
  std::unique_ptr<archive, Release> handle_ = own(archive_write_new());
};

TarWriter::TarWriter(int file) : stream_(std::make_unique<Stream>(file)) {}

TarWriter::~TarWriter() = default;

Result<void> TarWriter::add(const TarEntry& entry, const std::vector<Extent>& extents) {
  const RawNames raw_names;
  const auto header = own(archive_entry_new());
  fill(header.get(), entry, extents);
  return stream_->check(archive_write_header(stream_->handle(), header.get()) >= ARCHIVE_WARN);
}

Result<void> TarWriter::write(std::string_view bytes) {
  const la_ssize_t written = archive_write_data(stream_->handle(), bytes.data(), bytes.size());
  return stream_->check(written == static_cast<la_ssize_t>(bytes.size()));
}

Result<void> TarWriter::skip(off_t bytes) {
  // libarchive wants to be handed a hole's bytes, and then drops them.
  static const std::string zeros(std::size_t{1} << 20, '\0');
  for (auto left = static_cast<std::size_t>(bytes); left > 0;) {
    const std::string_view part = std::string_view{zeros}.substr(0, left);
    HUTCH_TRY(write(part));
    left -= part.size();
  }
  return {};
}

Result<void> TarWriter::finish() {
  return stream_->check(archive_write_close(stream_->handle()) == ARCHIVE_OK &&
                        stream_->compress({}, ZSTD_e_end));
}

}  // namespace hutch::storage
