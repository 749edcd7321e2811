#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/e2b/file_streams.hpp>
#include <hutch/providers/e2b/wire/spelling.hpp>

namespace hutch::e2b_client {
namespace {

using http_client::Call;

Failure open_only_for(std::string_view purpose) {
  return fail(Errc::invalid_argument, "The file is open for {}", purpose);
}

class Download final : public Channel, public std::enable_shared_from_this<Download> {
 public:
  Download(std::shared_ptr<Call> call, std::uint64_t skip) : call_(std::move(call)), skip_(skip) {}

  void read(Done<Bytes> done) override {
    call_->read([self = shared_from_this(), done = std::move(done)](Result<Bytes> data) {
      if (!data || data->empty()) {
        done(std::move(data));
      } else if (data->size() > self->skip_) {
        done(data->slice(std::exchange(self->skip_, 0)));
      } else {
        self->skip_ -= data->size();
        self->read(done);
      }
    });
  }

  void write(Bytes /*data*/, Done<void> done) override { done(open_only_for("reading")); }
  void finish(Done<void> done) override { done(open_only_for("reading")); }
  void close() override { call_->close(); }

 private:
  std::shared_ptr<Call> call_;
  std::uint64_t skip_;
};

class Upload final : public Channel, public std::enable_shared_from_this<Upload> {
 public:
  Upload(std::shared_ptr<Envd> envd, std::shared_ptr<Call> call,
         std::function<void(Done<void>)> afterwards)
      : envd_(std::move(envd)), call_(std::move(call)), afterwards_(std::move(afterwards)) {}

  void read(Done<Bytes> done) override { done(open_only_for("writing")); }

  void write(Bytes data, Done<void> done) override {
    call_->write(std::move(data), [self = shared_from_this(), done](const Result<void>& sent) {
      sent ? done({}) : self->conclude(sent, done);
    });
  }

  void finish(Done<void> done) override {
    call_->finish([self = shared_from_this(), done](const Result<void>& sent) {
      self->conclude(sent, done);
    });
  }

  void close() override { call_->close(); }

 private:
  /// If the upload was cut short, the server's answer tells why better than the socket does.
  void conclude(const Result<void>& sent, const Done<void>& done) {
    call_->collect(max_refusal_bytes, [self = shared_from_this(), sent, done](const auto& reply) {
      if (!reply || !reply->ok()) {
        done(Failure{reply ? self->envd_->refusal(*reply) : reply.error()});
      } else {
        sent ? self->afterwards_(done) : done(sent);
      }
    });
  }

  std::shared_ptr<Envd> envd_;
  std::shared_ptr<Call> call_;
  std::function<void(Done<void>)> afterwards_;
};

class Watcher final : public FileWatcher, public std::enable_shared_from_this<Watcher> {
 public:
  explicit Watcher(std::shared_ptr<MessageStream> stream) : stream_(std::move(stream)) {}

  void next(Done<std::vector<FileEvent>> done) override {
    if (!events_.empty()) {
      done(std::exchange(events_, {}));
      return;
    }
    receive([self = shared_from_this(), done = std::move(done)](Result<void> received) {
      received ? self->next(done) : done(Failure{std::move(received.error())});
    });
  }

  void close() override { stream_->close(); }

  void receive(Done<void> done) {
    stream_->next([self = shared_from_this(), done = std::move(done)](const auto& messages) {
      done(messages.and_then([&](const auto& all) { return self->take(all); }));
    });
  }

 private:
  Result<void> take(const MessageStream::Messages& messages) {
    if (messages.empty()) {
      return fail(Errc::cancelled, "The E2B server ended the watch");
    }
    for (const auto& message : messages) {
      const auto event = message.object("filesystem");
      if (const auto change = e2b::from_event_type(event.text("type"))) {
        events_.push_back({.change = *change, .name = event.text("name")});
      }
    }
    return {};
  }

  std::shared_ptr<MessageStream> stream_;
  std::vector<FileEvent> events_;
};

}  // namespace

std::shared_ptr<Channel> download(std::shared_ptr<Call> call, std::uint64_t skip) {
  return std::make_shared<Download>(std::move(call), skip);
}

std::shared_ptr<Channel> upload(std::shared_ptr<Envd> envd, std::shared_ptr<Call> call,
                                std::function<void(Done<void>)> afterwards) {
  return std::make_shared<Upload>(std::move(envd), std::move(call), std::move(afterwards));
}

std::shared_ptr<FileWatcher> watcher(std::shared_ptr<MessageStream> stream, Done<void> started) {
  auto watching = std::make_shared<Watcher>(std::move(stream));
  watching->receive(std::move(started));
  return watching;
}

}  // namespace hutch::e2b_client
