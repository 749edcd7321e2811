#include <archive.h>
#include <archive_entry.h>

#include <limits>
#include <new>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/archive/tar_entry.hpp>
#include <hutch/storage/archive/tar_reader.hpp>

namespace hutch::storage {
namespace {

std::string text_of(const char* text) {
  return text != nullptr ? text : "";
}

/// An id that does not fit must not wrap around to one that does.
std::uint32_t id_of(la_int64_t id) {
  constexpr auto highest = std::numeric_limits<std::uint32_t>::max();
  return id < 0 || id > highest ? highest : static_cast<std::uint32_t>(id);
}

TarEntry describe(archive_entry* header) {
  TarEntry entry{.path = text_of(archive_entry_pathname(header)),
                 .mode = archive_entry_mode(header),
                 .device = archive_entry_rdev(header),
                 .size = archive_entry_size(header),
                 .modified = {.tv_sec = archive_entry_mtime(header),
                              .tv_nsec = archive_entry_mtime_nsec(header)},
                 .symlink_target = text_of(archive_entry_symlink(header)),
                 .hard_link_target = text_of(archive_entry_hardlink(header)),
                 .owner = {.user = id_of(archive_entry_uid(header)),
                           .group = id_of(archive_entry_gid(header))}};
  const char* name = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  archive_entry_xattr_reset(header);
  while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK) {
    const auto* bytes = static_cast<const char*>(value);
    entry.attributes.emplace_back(text_of(name), std::string(bytes, bytes + size));
  }
  return entry;
}

}  // namespace

/// One libarchive reader over a source.
class TarReader::Stream {
 public:
  explicit Stream(ByteSource source) : source_(std::move(source)), handle_(archive_read_new()) {
    if (handle_ == nullptr) {
      throw std::bad_alloc{};
    }
    archive_read_support_format_empty(handle_);
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { archive_read_free(handle_); }

  archive* handle() const { return handle_; }
  const ByteSource& source() const { return source_; }
  bool is_open() const { return open_; }

  /// At the end: whether there were members, and nothing where the next header would have been.
  bool lacks_end_mark() const {
    const auto position = archive_read_header_position(handle_);
    return position > 0 && archive_filter_bytes(handle_, 0) == position;
  }

  /// The next header, which is null at the end.
  Result<archive_entry*> next_header() {
    const RawNames raw_names;
    if (!std::exchange(open_, true) &&
        archive_read_open(handle_, this, nullptr, supply, nullptr) != ARCHIVE_OK) {
      return failure();
    }
    archive_entry* header = nullptr;
    const int code = archive_read_next_header(handle_, &header);
    // The warning is for a name that is not ASCII, which is then left as it is.
    if (source_error_ || (code != ARCHIVE_OK && code != ARCHIVE_WARN && code != ARCHIVE_EOF)) {
      return failure();
    }
    return code == ARCHIVE_EOF ? nullptr : header;
  }

  Result<std::optional<TarBlock>> next_block() {
    const void* bytes = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    int code = ARCHIVE_OK;
    while (code == ARCHIVE_OK && size == 0) {
      code = archive_read_data_block(handle_, &bytes, &size, &offset);
    }
    if (source_error_ || (code != ARCHIVE_OK && code != ARCHIVE_EOF)) {
      return failure();
    }
    if (code == ARCHIVE_EOF) {
      return std::nullopt;
    }
    return TarBlock{.bytes = {static_cast<const char*>(bytes), size}, .offset = offset};
  }

 private:
  static la_ssize_t supply(archive* /*handle*/, void* context, const void** buffer) {
    auto& self = *static_cast<Stream*>(context);
    auto bytes = guarded("Reading an archive", self.source_);
    if (!bytes) {
      self.source_error_ = std::move(bytes.error());
      return ARCHIVE_FATAL;
    }
    *buffer = bytes->data();
    return static_cast<la_ssize_t>(bytes->size());
  }

  Failure failure() const {
    if (source_error_) {
      return Failure{*source_error_};
    }
    const char* reason = archive_error_string(handle_);
    return fail(Errc::invalid_argument, "It is damaged or no tar archive ({})",
                reason != nullptr ? reason : "it ends early");
  }

  ByteSource source_;
  archive* handle_;
  bool open_ = false;
  std::optional<Error> source_error_;
};

ByteSource decompressed(ByteSource source, SizeLimit& limit, std::stop_token stop) {
  auto stream = std::make_shared<TarReader::Stream>(std::move(source));
  archive_read_support_filter_gzip(stream->handle());
  archive_read_support_filter_zstd(stream->handle());
  archive_read_support_filter_xz(stream->handle());
  archive_read_support_filter_bzip2(stream->handle());
  archive_read_support_format_raw(stream->handle());
  return [stream, &limit, stop = std::move(stop),
          ended = std::make_shared<bool>(false)]() -> Result<std::string_view> {
    // A few bytes of the source can expand for a long time.
    if (stop.stop_requested()) {
      return fail(Errc::cancelled, "The import was cancelled");
    }
    if (!stream->is_open()) {
      HUTCH_LET(header, stream->next_header());
      *ended = header == nullptr;
    }
    if (!*ended) {
      HUTCH_LET(block, stream->next_block());
      if (block) {
        HUTCH_TRY(limit.count_read(block->bytes.size()));
        return block->bytes;
      }
      *ended = true;
    }
    HUTCH_TRY(drain(stream->source()));
    return std::string_view{};
  };
}

TarReader::TarReader(ByteSource source, EndMark end_mark)
    : stream_(std::make_unique<Stream>(std::move(source))), end_mark_(end_mark) {
  archive_read_support_format_tar(stream_->handle());
}

TarReader::~TarReader() = default;

Result<std::optional<TarEntry>> TarReader::next() {
  HUTCH_LET(header, stream_->next_header());
  if (header == nullptr) {
    if (end_mark_ == EndMark::required && stream_->lacks_end_mark()) {
      return fail(Errc::invalid_argument, "It is damaged or no tar archive (it ends early)");
    }
    HUTCH_TRY(drain(stream_->source()));
    return std::nullopt;
  }
  const RawNames raw_names;
  return describe(header);
}

Result<std::optional<TarBlock>> TarReader::read() {
  return stream_->next_block();
}

}  // namespace hutch::storage
