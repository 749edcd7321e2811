#include <poll.h>

#include <algorithm>
#include <mutex>

#include <hutch/platform/posix/fd_channel.hpp>
#include <hutch/providers/parts/file_service/answers.hpp>
#include <hutch/providers/parts/file_service/client.hpp>
#include <hutch/providers/parts/file_service/client_streams.hpp>
#include <hutch/providers/parts/file_service/exchange.hpp>
#include <hutch/providers/parts/file_service/server/root.hpp>
#include <hutch/providers/parts/open_streams.hpp>
#include <hutch/providers/services.hpp>

namespace hutch {
namespace {

using namespace file_server;

// Servers that wait for the next call. Each is a process in the sandbox, so none waits for long.
class IdleServers : public std::enable_shared_from_this<IdleServers> {
 public:
  IdleServers(Reactor& reactor, Duration idle_time) : reactor_(reactor), idle_time_(idle_time) {}

  Fd take() {
    const std::scoped_lock lock{mutex_};
    while (!sockets_.empty()) {
      auto socket = std::move(sockets_.back());
      sockets_.pop_back();
      // A server that is well has nothing to say.
      if (pollfd state{socket.get(), POLLIN, 0}; ::poll(&state, 1, 0) == 0) {
        return socket;
      }
    }
    return {};
  }

  void keep(Fd socket) {
    const std::scoped_lock lock{mutex_};
    if (closed_ || sockets_.size() == 2) {
      return;
    }
    sockets_.push_back(std::move(socket));
    expiry_ = reactor_.after(idle_time_, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) {
        const std::scoped_lock relock{self->mutex_};
        self->sockets_.clear();
      }
    });
  }

  void close() {
    const std::scoped_lock lock{mutex_};
    closed_ = true;
    sockets_.clear();
    expiry_.reset();
  }

 private:
  Reactor& reactor_;
  Duration idle_time_;
  std::mutex mutex_;
  bool closed_ = false;
  std::vector<Fd> sockets_;
  Reactor::Timer expiry_;
};

class FileClient final : public ClosableFileSystem {
 public:
  FileClient(Reactor& reactor, FileClientOptions options)
      : reactor_(reactor),
        options_(std::move(options)),
        idle_(std::make_shared<IdleServers>(reactor, options_.idle_time)) {}
  ~FileClient() override { close(); }

  Result<std::string> read(Path path, Stop stop) override {
    const Request request{.verb = Verb::read, .path = path};
    std::string content;
    HUTCH_TRY(call(request, stop, [&](Exchange& exchange) {
      return exchange.read(request).map([&](std::string&& read) { content = std::move(read); });
    }));
    return content;
  }

  Result<void> write(const std::vector<FileWrite>& files, Stop stop) override {
    if (files.empty()) {
      return {};
    }
    for (const auto& file : files) {
      HUTCH_TRY(answer_to({.verb = Verb::write, .path = file.path}, check_path(file.path)));
    }
    Request blamed{.verb = Verb::write, .path = files.front().path};
    return call(blamed, stop, [&](Exchange& exchange) {
      const auto outcome = exchange.write(files);
      blamed.path = files[std::min<std::uint64_t>(exchange.written(), files.size() - 1)].path;
      return outcome;
    });
  }

  Result<FileInfo> stat(Path path, Stop stop) override {
    const Request request{.verb = Verb::stat, .path = path};
    std::vector<FileInfo> entries;
    HUTCH_TRY(ask(request, stop, &entries));
    if (entries.size() != 1) {
      return file_failure(request, malformed);
    }
    entries.front().path = path;
    return std::move(entries.front());
  }

  Result<std::vector<FileInfo>> list(Path path, std::uint32_t depth, Stop stop) override {
    std::vector<FileInfo> entries;
    HUTCH_TRY(ask({.verb = Verb::list, .path = path, .number = depth}, stop, &entries));
    return listing_of(path, std::move(entries));
  }

  Result<bool> make_directory(Path path, Stop stop) override {
    return ask({.verb = Verb::make_directory, .path = path}, stop);
  }

  Result<void> move(Path from, Path to, Stop stop) override {
    const Request request{.verb = Verb::move, .path = from, .destination = to};
    HUTCH_TRY(answer_to(request, check_path(to)));
    HUTCH_TRY(ask(request, stop));
    return {};
  }

  Result<bool> remove(Path path, Stop stop) override {
    return ask({.verb = Verb::remove, .path = path}, stop);
  }

  Result<std::shared_ptr<Channel>> open_read(Path path, std::uint64_t offset, Stop stop) override {
    HUTCH_LET(accepted, open({.verb = Verb::read, .path = path, .number = offset}, stop));
    return streams_.add(reading_channel(std::move(accepted)));
  }

  Result<std::shared_ptr<Channel>> open_write(Path path, std::optional<std::uint32_t> mode,
                                              Stop stop) override {
    HUTCH_LET(accepted, open({.verb = Verb::write, .path = path, .number = mode}, stop));
    return streams_.add(writing_channel(std::move(accepted)));
  }

  Result<std::shared_ptr<FileWatcher>> watch(Path path, bool recursive, Stop stop) override {
    HUTCH_LET(accepted, open({.verb = Verb::watch, .path = path, .number = recursive}, stop));
    return streams_.add(watcher_of(std::move(accepted)));
  }

  void close() override {
    closing_.request_stop();
    idle_->close();
    streams_.close();
  }

 private:
  using Talk = std::function<Outcome<void>(Exchange&)>;

  // Runs `talk` with a server, and gives back the line if that succeeds.
  Result<Line> converse(const Request& request, Stop stop, const Talk& talk) {
    HUTCH_TRY(answer_to(request, check_path(request.path)));
    const EitherStop either{stop, closing_.get_token()};
    const auto deadline = deadline_after(options_.call_limit);
    for (Line line{.socket = idle_->take()}; !either.token().stop_requested(); line = {}) {
      const bool reused = static_cast<bool>(line.socket);
      if (!reused) {
        HUTCH_LET(socket, options_.open(either.token()));
        line.socket = std::move(socket);
      }
      std::optional<Exchange> exchange{std::in_place, line, either.token(), options_.silence_limit,
                                       deadline};
      const auto outcome = talk(*exchange);
      // A command may have killed the idle server just now.
      const bool stale = !outcome && outcome.error() == EPIPE && reused && !exchange->heard();
      const bool in_step = exchange->refused() && request.verb != Verb::write;
      exchange.reset();
      if (outcome) {
        return line;
      }
      if (in_step) {
        keep(std::move(line));
      }
      if (!stale && !closing_.stop_requested()) {
        return file_failure(request, outcome.error());
      }
    }
    return closing_.stop_requested() ? run_ended() : file_failure(request, ECANCELED);
  }

  void keep(Line line) {
    if (line.received.empty()) {
      idle_->keep(std::move(line.socket));
    }
  }

  Result<void> call(const Request& request, Stop stop, const Talk& talk) {
    HUTCH_LET(line, converse(request, stop, talk));
    keep(std::move(line));
    return {};
  }

  Result<bool> ask(const Request& request, Stop stop, std::vector<FileInfo>* entries = nullptr) {
    bool changed = false;
    HUTCH_TRY(call(request, stop, [&](Exchange& exchange) {
      return exchange.ask(request, entries).map([&](std::uint64_t done) { changed = done != 0; });
    }));
    return changed;
  }

  Result<Accepted> open(const Request& request, Stop stop) {
    HUTCH_LET(line, converse(request, stop, [&](Exchange& exchange) {
                return exchange.ask(request).map([](std::uint64_t) {});
              }));
    HUTCH_LET(socket, fd_channel(reactor_, std::move(line.socket)));
    return Accepted{
        .request = request, .socket = std::move(socket), .received = std::move(line.received)};
  }

  Reactor& reactor_;
  FileClientOptions options_;
  std::shared_ptr<IdleServers> idle_;
  std::stop_source closing_;
  OpenStreams streams_{max_file_streams};
};

}  // namespace

std::shared_ptr<ClosableFileSystem> file_client(Services& services, FileClientOptions options) {
  return std::make_shared<FileClient>(services.reactor(), std::move(options));
}

}  // namespace hutch
