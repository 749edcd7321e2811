#include <fcntl.h>
#include <sys/epoll.h>

#include <mutex>

#include <hutch/providers/files/directory_streams.hpp>
#include <hutch/providers/parts/file_service/answers.hpp>
#include <hutch/providers/parts/file_service/one_way.hpp>
#include <hutch/providers/parts/open_streams.hpp>

namespace hutch::file_server {
namespace {

// An open file or watch that is worked on by one pool job at a time.
template <class File>
class Worked : public std::enable_shared_from_this<Worked<File>> {
 public:
  Worked(Opened opened, File file)
      : opened_(std::move(opened)), file_(std::make_shared<File>(std::move(file))) {}

  // After a failure every call fails alike, so a file with a gap can never be finished.
  template <class T>
  void run(std::function<Outcome<T>(File&)> work, Done<T> done) {
    std::unique_lock lock{mutex_};
    if (!file_ || busy_) {
      const auto refused = file_ ? stream_busy() : ending_;
      lock.unlock();
      return done(refused);
    }
    busy_ = true;
    opened_.directory->services.pool().post(
        [self = this->shared_from_this(), work = std::move(work), done = std::move(done)] {
          done(self->perform(work));
        });
  }

  void close() {
    const std::scoped_lock lock{mutex_};
    file_.reset();
  }

 private:
  template <class T>
  Result<T> perform(const std::function<Outcome<T>(File&)>& work) {
    const std::shared_lock in_use{opened_.directory->in_use};
    std::unique_lock lock{mutex_};
    const auto file = file_;
    if (!file || opened_.directory->closing.stop_requested()) {
      return stream_closed();
    }
    lock.unlock();
    auto result = answer_to(opened_.request, work(*file));
    lock.lock();
    busy_ = false;
    if (!result) {
      ending_ = Failure{result.error()};
      file_.reset();
    }
    return result;
  }

  Opened opened_;
  std::mutex mutex_;
  std::shared_ptr<File> file_;
  Failure ending_ = stream_closed();
  bool busy_ = false;
};

class Reader final : public ReadingChannel {
 public:
  Reader(Opened opened, SourceFile file)
      : file_(std::make_shared<Worked<SourceFile>>(std::move(opened), std::move(file))) {}
  ~Reader() override { close(); }

  void read(Done<Bytes> done) override { file_->run<Bytes>(next_bytes, std::move(done)); }
  void close() override { file_->close(); }

 private:
  static Outcome<Bytes> next_bytes(SourceFile& file) {
    std::string buffer(file.size < 4096 ? 4096 : max_payload_bytes, '\0');
    const auto bytes = file.read(buffer);
    HUTCH_PASS(bytes);
    buffer.resize(bytes->size());
    return Bytes{std::move(buffer)};
  }

  std::shared_ptr<Worked<SourceFile>> file_;
};

class Writer final : public WritingChannel {
 public:
  Writer(Opened opened, PendingFile file)
      : file_(std::make_shared<Worked<PendingFile>>(std::move(opened), std::move(file))) {}
  ~Writer() override { close(); }

  void write(Bytes data, Done<void> done) override {
    file_->run<void>(
        [data = std::move(data)](PendingFile& file) { return file.append(data.view()); },
        std::move(done));
  }

  void finish(Done<void> done) override {
    const auto commit = [held = file_](PendingFile& file) {
      held->close();
      return file.commit();
    };
    file_->run<void>(commit, std::move(done));
  }

  void close() override { file_->close(); }

 private:
  std::shared_ptr<Worked<PendingFile>> file_;
};

// A new subdirectory has to be read, so changes are taken on the pool once the reactor sees some.
class Watcher final : public FileWatcher, public std::enable_shared_from_this<Watcher> {
 public:
  using Events = std::vector<FileEvent>;

  Watcher(Opened opened, ChangeWatcher changes)
      : changes_(std::make_shared<Worked<ChangeWatcher>>(std::move(opened), std::move(changes))) {}
  ~Watcher() override { close(); }

  // The watch has a descriptor of its own, since a failure closes the other.
  Result<void> attach(Reactor& reactor, Fd readiness) {
    readiness_ = std::move(readiness);
    auto on_ready = [weak = weak_from_this()](std::uint32_t) {
      if (const auto self = weak.lock()) {
        self->take();
      }
    };
    HUTCH_LET(watch, reactor.watch(readiness_.get(), EPOLLONESHOT, on_ready));
    watch_ = std::move(watch);
    return {};
  }

  void next(Done<Events> done) override {
    std::unique_lock lock{mutex_};
    if (waiter_) {
      lock.unlock();
      return done(stream_busy());
    }
    waiter_ = std::move(done);
    lock.unlock();
    take();
  }

  void close() override {
    changes_->close();
    deliver(stream_closed());
  }

 private:
  static Outcome<Events> take_from(ChangeWatcher& changes) {
    auto events = changes.take();
    if (events.empty() && changes.ending()) {
      return fault(*changes.ending());
    }
    return events;
  }

  void take() {
    changes_->run<Events>(take_from, [weak = weak_from_this()](Result<Events> events) {
      if (const auto self = weak.lock()) {
        self->deliver(std::move(events));
      }
    });
  }

  void deliver(Result<Events> events) {
    std::unique_lock lock{mutex_};
    if (events && events->empty()) {
      return watch_.modify(EPOLLIN | EPOLLONESHOT);
    }
    if (!events) {
      watch_.reset();
      readiness_.reset();
    }
    const auto waiter = std::exchange(waiter_, nullptr);
    lock.unlock();
    if (waiter) {
      waiter(std::move(events));
    }
  }

  std::shared_ptr<Worked<ChangeWatcher>> changes_;
  std::mutex mutex_;
  Fd readiness_;
  Reactor::Watch watch_;
  Done<Events> waiter_;
};

}  // namespace

std::shared_ptr<Channel> reading_channel(Opened opened, SourceFile file) {
  return std::make_shared<Reader>(std::move(opened), std::move(file));
}

std::shared_ptr<Channel> writing_channel(Opened opened, PendingFile file) {
  return std::make_shared<Writer>(std::move(opened), std::move(file));
}

Result<std::shared_ptr<FileWatcher>> watcher_of(Opened opened, ChangeWatcher changes) {
  Fd readiness{::fcntl(changes.descriptor(), F_DUPFD_CLOEXEC, 0)};
  if (!readiness) {
    return file_failure(opened.request, errno);
  }
  auto& reactor = opened.directory->services.reactor();
  auto watcher = std::make_shared<Watcher>(std::move(opened), std::move(changes));
  HUTCH_TRY(watcher->attach(reactor, std::move(readiness)));
  return watcher;
}

}  // namespace hutch::file_server
