#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/posix/mount_table.hpp>
#include <hutch/providers/parts/limits/limited_files.hpp>

namespace hutch {
namespace {

Failure over_limit(const DiskWatch& disk) {
  return fail(Errc::resource_exhausted,
              "The write would pass the sandbox's disk limit of {} bytes; delete some files first",
              disk.limit());
}

/// A file being written. It has no name until it is finished, so no measurement sees it.
class LimitedChannel final : public Channel {
 public:
  LimitedChannel(std::shared_ptr<Channel> file, std::shared_ptr<DiskWatch> disk)
      : file_(std::move(file)), disk_(std::move(disk)), room_(disk_->room()) {}

  void read(Done<Bytes> done) override { file_->read(std::move(done)); }

  void write(Bytes data, Done<void> done) override {
    written_ += data.size();
    if (written_ > room_) {
      refuse(done);
    } else {
      file_->write(std::move(data), std::move(done));
    }
  }

  void finish(Done<void> done) override {
    if (written_ > room_) {
      refuse(done);
      return;
    }
    disk_->charge(written_);
    file_->finish([disk = disk_, done = std::move(done)](Result<void> finished) {
      disk->wake();
      done(std::move(finished));
    });
  }

  void close() override { file_->close(); }

 private:
  void refuse(const Done<void>& done) {
    file_->close();
    done(over_limit(*disk_));
  }

  std::shared_ptr<Channel> file_;
  std::shared_ptr<DiskWatch> disk_;
  std::uint64_t room_;
  std::uint64_t written_ = 0;
};

class LimitedFiles final : public FileSystem {
 public:
  LimitedFiles(std::shared_ptr<FileSystem> files, std::shared_ptr<DiskWatch> disk,
               std::vector<MountState> mounts)
      : files_(std::move(files)), disk_(std::move(disk)), mounts_(std::move(mounts)) {}

  Result<void> write(const std::vector<FileWrite>& files, Stop stop) override {
    std::uint64_t bytes = 0;
    for (const auto& file : files) {
      bytes += counts(file.path) ? file.content.size() : 0;
    }
    if (bytes > disk_->room()) {
      HUTCH_TRY(disk_->measure());
    }
    if (bytes > disk_->room()) {
      return over_limit(*disk_);
    }
    disk_->charge(bytes);
    auto written = files_->write(files, stop);
    disk_->wake();
    return written;
  }

  Result<std::shared_ptr<Channel>> open_write(Path path, std::optional<std::uint32_t> mode,
                                              Stop stop) override {
    if (!counts(path)) {
      return files_->open_write(path, mode, stop);
    }
    HUTCH_TRY(refresh());
    HUTCH_LET(file, files_->open_write(path, mode, stop));
    return std::make_shared<LimitedChannel>(std::move(file), disk_);
  }

  Result<bool> remove(Path path, Stop stop) override {
    HUTCH_LET(removed, files_->remove(path, stop));
    HUTCH_TRY(refresh());
    return removed;
  }

  Result<void> move(Path from, Path to, Stop stop) override {
    HUTCH_TRY(files_->move(from, to, stop));
    return refresh();
  }

  Result<std::string> read(Path path, Stop stop) override { return files_->read(path, stop); }

  Result<FileInfo> stat(Path path, Stop stop) override { return files_->stat(path, stop); }

  Result<std::vector<FileInfo>> list(Path path, std::uint32_t depth, Stop stop) override {
    return files_->list(path, depth, stop);
  }

  Result<bool> make_directory(Path path, Stop stop) override {
    return files_->make_directory(path, stop);
  }

  Result<std::shared_ptr<Channel>> open_read(Path path, std::uint64_t offset, Stop stop) override {
    return files_->open_read(path, offset, stop);
  }

  Result<std::shared_ptr<FileWatcher>> watch(Path path, bool recursive, Stop stop) override {
    return files_->watch(path, recursive, stop);
  }

 private:
  bool counts(Path path) const {
    const auto normal = std::filesystem::path{path}.lexically_normal();
    return std::ranges::none_of(mounts_, [&](const MountState& state) {
      return lies_within(normal, normal_path(state.mount.guest));
    });
  }

  Result<void> refresh() {
    disk_->wake();
    return disk_->worth_measuring() ? disk_->measure() : Result<void>{};
  }

  std::shared_ptr<FileSystem> files_;
  std::shared_ptr<DiskWatch> disk_;
  std::vector<MountState> mounts_;
};

}  // namespace

std::shared_ptr<FileSystem> limited_files(std::shared_ptr<FileSystem> files,
                                          std::shared_ptr<DiskWatch> disk,
                                          std::vector<MountState> mounts) {
  return std::make_shared<LimitedFiles>(std::move(files), std::move(disk), std::move(mounts));
}

}  // namespace hutch
