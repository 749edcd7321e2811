#include <fcntl.h>

#include <mutex>

#include <hutch/providers/files/directory_files.hpp>
#include <hutch/providers/files/directory_streams.hpp>
#include <hutch/providers/parts/file_service/answers.hpp>
#include <hutch/providers/parts/file_service/server/changing.hpp>
#include <hutch/providers/parts/file_service/server/rewriting.hpp>
#include <hutch/providers/parts/open_streams.hpp>

namespace hutch {
namespace {

using namespace file_server;

Outcome<void> write_file(const Root& root, const FileWrite& file, const KeepGoing& keep_going) {
  if (file.preserve) {
    return file.content.size() > max_read_bytes ? fault(EFBIG)
                                                : rewrite(root, file.path, file.content, file.mode);
  }
  constexpr std::size_t part_bytes = std::size_t{4} << 20;
  auto pending = PendingFile::open(root, file.path, file.mode);
  HUTCH_PASS(pending);
  for (std::size_t start = 0; start < file.content.size() && keep_going(); start += part_bytes) {
    HUTCH_PASS(pending->append(std::string_view{file.content}.substr(start, part_bytes)));
  }
  return keep_going() ? pending->commit() : fault(ECANCELED);
}

class DirectoryFiles final : public ClosableFileSystem {
 public:
  DirectoryFiles(std::shared_ptr<Directory> directory, std::shared_ptr<ScratchDirectory> staging)
      : directory_(std::move(directory)), root_(directory_->root), staging_(std::move(staging)) {}
  ~DirectoryFiles() override { close(); }

  Result<std::string> read(Path path, Stop stop) override {
    return perform<std::string>({.verb = Verb::read, .path = path}, stop, [&](const KeepGoing&) {
      return read_whole(root_, path, max_read_bytes);
    });
  }

  Result<void> write(const std::vector<FileWrite>& files, Stop stop) override {
    for (const auto& file : files) {
      const auto work = [&](const KeepGoing& going) { return write_file(root_, file, going); };
      HUTCH_TRY(perform<void>({.verb = Verb::write, .path = file.path}, stop, work));
    }
    return {};
  }

  Result<FileInfo> stat(Path path, Stop stop) override {
    const auto work = [&](const KeepGoing&) { return describe(root_, path); };
    HUTCH_LET(info, perform<FileInfo>({.verb = Verb::stat, .path = path}, stop, work));
    info.path = path;
    return std::move(info);
  }

  Result<std::vector<FileInfo>> list(Path path, std::uint32_t depth, Stop stop) override {
    const auto work = [&](const KeepGoing& going) {
      return file_server::list(root_, path, depth, going);
    };
    HUTCH_LET(entries,
              perform<std::vector<FileInfo>>({.verb = Verb::list, .path = path}, stop, work));
    return listing_of(path, std::move(entries));
  }

  Result<bool> make_directory(Path path, Stop stop) override {
    const auto work = [&](const KeepGoing&) { return file_server::make_directory(root_, path); };
    return perform<bool>({.verb = Verb::make_directory, .path = path}, stop, work);
  }

  Result<void> move(Path from, Path to, Stop stop) override {
    const auto work = [&](const KeepGoing& going) {
      return file_server::move(root_, from, to, going);
    };
    return perform<void>({.verb = Verb::move, .path = from, .destination = to}, stop, work);
  }

  Result<bool> remove(Path path, Stop stop) override {
    const auto work = [&](const KeepGoing& going) {
      return file_server::remove(root_, path, going);
    };
    return perform<bool>({.verb = Verb::remove, .path = path}, stop, work);
  }

  Result<std::shared_ptr<Channel>> open_read(Path path, std::uint64_t offset, Stop stop) override {
    const Request request{.verb = Verb::read, .path = path};
    const auto work = [&](const KeepGoing&) { return open_source(root_, path, offset); };
    HUTCH_LET(file, perform<SourceFile>(request, stop, work));
    return streams_.add(reading_channel({directory_, request}, std::move(file)));
  }

  Result<std::shared_ptr<Channel>> open_write(Path path, std::optional<std::uint32_t> mode,
                                              Stop stop) override {
    const Request request{.verb = Verb::write, .path = path};
    const auto work = [&](const KeepGoing&) { return PendingFile::open(root_, path, mode); };
    HUTCH_LET(file, perform<PendingFile>(request, stop, work));
    return streams_.add(writing_channel({directory_, request}, std::move(file)));
  }

  Result<std::shared_ptr<FileWatcher>> watch(Path path, bool recursive, Stop stop) override {
    const Request request{.verb = Verb::watch, .path = path};
    const auto work = [&](const KeepGoing&) { return ChangeWatcher::open(root_, path, recursive); };
    HUTCH_LET(changes, perform<ChangeWatcher>(request, stop, work));
    HUTCH_LET(watcher, watcher_of({directory_, request}, std::move(changes)));
    return streams_.add(std::move(watcher));
  }

  void close() override {
    directory_->closing.request_stop();
    streams_.close();
    const std::scoped_lock alone{directory_->in_use};
    staging_.reset();
  }

 private:
  template <class T>
  Result<T> perform(const Request& request, Stop stop,
                    const std::function<Outcome<T>(const KeepGoing&)>& work) {
    const auto& closing = directory_->closing;
    const KeepGoing going = [&] { return !stop.stop_requested() && !closing.stop_requested(); };
    const std::shared_lock in_use{directory_->in_use};
    auto outcome = going() ? work(going) : fault(ECANCELED);
    if (!outcome && closing.stop_requested()) {
      return run_ended();
    }
    return answer_to(request, std::move(outcome));
  }

  std::shared_ptr<Directory> directory_;
  const Root& root_;
  std::shared_ptr<ScratchDirectory> staging_;
  OpenStreams streams_{max_file_streams};
};

Result<Fd> open_directory(const std::filesystem::path& path) {
  Fd directory{::open(path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  if (!directory) {
    return system_failure(errno, "Cannot open " + path.string());
  }
  return directory;
}

}  // namespace

Result<std::shared_ptr<ClosableFileSystem>> directory_files(Services& services,
                                                            const std::filesystem::path& root) {
  HUTCH_LET(top, open_directory(root));
  // Temporary names then never show in the tree, even after a crash. A full disk has no room for
  // this, and must still let files be read and removed.
  const auto scratch = services.state().scratch().value_or(nullptr);
  auto staging = scratch ? open_directory(scratch->path()).value_or(Fd{}) : Fd{};
  const std::shared_ptr<Directory> directory{
      new Directory{.services = services, .root = {std::move(top), std::move(staging)}}};
  return std::make_shared<DirectoryFiles>(directory, scratch);
}

}  // namespace hutch
