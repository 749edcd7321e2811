#include <archive.h>
#include <archive_entry.h>
#include <zstd.h>

#include <algorithm>
#include <map>
#include <new>

#include <hutch/messages/fail.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/storage/archive/tar_entry.hpp>
#include <hutch/storage/archive/tar_writer.hpp>
#include <hutch/storage/directory_cursor.hpp>
#include <hutch/storage/disk.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/ownership.hpp>
#include <hutch/storage/path_text.hpp>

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
  archive_entry_set_uid(header, entry.owner.user);
  archive_entry_set_gid(header, entry.owner.group);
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

/// Past this many, a file's remaining holes are written as zeros.
constexpr std::size_t max_extents = 65536;

/// A file's data. The last extent reaches the file's end, and is empty if a hole does.
Result<std::vector<Extent>> extents_of(const TreeEntry& file) {
  std::vector<Extent> extents;
  for (off_t offset = 0; offset < file.status.st_size; offset = extents.back().end) {
    HUTCH_LET(extent, next_extent(file, offset));
    extents.push_back(extent);
    if (extents.size() == max_extents) {
      extents.back().end = file.status.st_size;
    }
  }
  return extents;
}

/// The first name of each file with hard links, until its last has been met.
class LinkTable {
 public:
  explicit LinkTable(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  /// The name that the file was first met under. It is empty if that is `name`.
  Result<std::string> meet(const TreeEntry& file, const std::string& name) {
    const auto [found, is_new] =
        files_.try_emplace(file_id(file.status), Linked{name, file.status.st_nlink});
    const std::string first_name = found->second.first_name;
    const std::size_t cost = entry_bytes + first_name.size();
    bytes_ += is_new ? cost : 0;
    if (--found->second.to_come == 0) {
      files_.erase(found);
      bytes_ -= cost;
    }
    if (bytes_ > max_bytes_) {
      return fail(Errc::resource_exhausted,
                  "The names of the files with hard links take more than {}; remove some",
                  format_size(max_bytes_));
    }
    return is_new ? "" : first_name;
  }

 private:
  static constexpr std::size_t entry_bytes = 128;

  struct Linked {
    std::string first_name;
    nlink_t to_come;
  };

  std::size_t max_bytes_;
  std::size_t bytes_ = 0;
  std::map<FileId, Linked> files_;
};

class Packer final : public TreeVisitor {
 public:
  Packer(TarWriter& writer, const PackOptions& options, const Watch& watch)
      : writer_(writer), options_(options), watch_(watch), links_(options.link_table_bytes) {}

  Result<void> enter(const TreeEntry& directory) override {
    HUTCH_LET(member, describe(directory));
    return writer_.add(member);
  }

  Result<void> visit(const TreeEntry& entry) override {
    const mode_t mode = entry.status.st_mode;
    const bool kept = S_ISREG(mode) || S_ISLNK(mode) || S_ISFIFO(mode) || is_whiteout(entry.status);
    if (!kept || entry.status.mount_point) {
      return {};
    }
    HUTCH_LET(member, describe(entry));
    if (entry.status.st_nlink > 1) {
      HUTCH_LET(first_name, links_.meet(entry, member.path));
      if (!first_name.empty()) {
        member.hard_link_target = std::move(first_name);
        return writer_.add(member);
      }
    }
    if (S_ISLNK(mode)) {
      HUTCH_LET(target, read_link(entry));
      member.symlink_target = std::move(target);
    }
    return S_ISREG(mode) ? add_file(entry, member) : writer_.add(member);
  }

 private:
  Result<TarEntry> describe(const TreeEntry& entry) const {
    const std::string& folder = options_.folder;
    TarEntry member{.path = entry.is_root() ? folder : fmt::format("{}/{}", folder, entry.path),
                    .mode = entry.status.st_mode,
                    .modified = entry.status.st_mtim};
    if (member.path.size() >= max_archive_path_bytes) {
      return fail(Errc::invalid_argument, "The path {} is longer than an archive's {} bytes",
                  quoted_path(entry.path), max_archive_path_bytes);
    }
    if (options_.ids != nullptr) {
      HUTCH_LET(slots, stored_slots(*options_.ids, entry));
      member.owner = slots;
    }
    if (entry.fd >= 0) {
      HUTCH_LET(attributes, read_attributes(entry));
      member.attributes = std::move(attributes);
    }
    return member;
  }

  Result<void> add_file(const TreeEntry& file, TarEntry& member) {
    member.size = file.status.st_size;
    HUTCH_LET(extents, extents_of(file));
    const bool sparse = !extents.empty() && (extents.size() > 1 || extents.front().begin > 0);
    HUTCH_TRY(writer_.add(member, sparse ? extents : std::vector<Extent>{}));
    off_t offset = 0;
    for (const Extent& extent : extents) {
      HUTCH_TRY(add_hole(extent.begin - offset));
      HUTCH_TRY(add_extent(file, extent));
      offset = extent.end;
    }
    return {};
  }

  /// A hole costs the sandbox nothing and may span exabytes, so passing it can be cancelled.
  Result<void> add_hole(off_t size) {
    constexpr off_t slice = off_t{1} << 30;
    for (; size > slice; size -= slice) {
      HUTCH_TRY(writer_.skip(slice));
      HUTCH_TRY(report());
    }
    return writer_.skip(size);
  }

  Result<void> add_extent(const TreeEntry& file, Extent extent) {
    return read_extent(file, extent, [&](std::string_view bytes) -> Result<void> {
      HUTCH_TRY(writer_.write(bytes));
      done_ += bytes.size();
      return report();
    });
  }

  Result<void> report() const {
    return watch_.report(std::min(done_, options_.size), options_.size);
  }

  TarWriter& writer_;
  const PackOptions& options_;
  const Watch& watch_;
  std::uint64_t done_ = 0;
  LinkTable links_;
};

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

Result<void> pack_tree(TarWriter& writer, const std::filesystem::path& tree,
                       const PackOptions& options, const Watch& watch) {
  return pack_walked(writer, tree_at(tree), options, watch);
}

Result<void> pack_walked(TarWriter& writer, const TreeSource& tree, const PackOptions& options,
                         const Watch& watch) {
  Packer packer{writer, options, watch};
  HUTCH_TRY(as_every_owner(
      [&] { return tree(packer, {.stop = watch.stop, .open_files = true, .by_name = true}); }));
  return watch.report(options.size, options.size);
}

}  // namespace hutch::storage
