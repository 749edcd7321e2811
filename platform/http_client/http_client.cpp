#include <hutch/messages/fail.hpp>
#include <hutch/platform/awaited.hpp>
#include <hutch/platform/http_client/http_client.hpp>
#include <hutch/platform/http_client/multi.hpp>
#include <hutch/platform/http_client/transfer.hpp>

namespace hutch::http_client {
namespace {

/// Carries each call over to the reactor's thread.
class PostedCall final : public Call {
 public:
  PostedCall(std::shared_ptr<Multi> multi, Request request)
      : multi_(std::move(multi)),
        transfer_(std::make_shared<Transfer>(*multi_, std::move(request))) {
    multi_->post([multi = multi_, transfer = transfer_] { multi->add(transfer); });
  }

  PostedCall(const PostedCall&) = delete;
  PostedCall& operator=(const PostedCall&) = delete;
  ~PostedCall() override { close(); }

  void head(Done<Reply> done) override { post(&Transfer::head, std::move(done)); }

  void collect(std::size_t max_bytes, Done<Reply> done) override {
    post(&Transfer::collect, std::move(done), max_bytes);
  }

  void read(Done<Bytes> done) override { post(&Transfer::read, std::move(done)); }

  void write(Bytes data, Done<void> done) override {
    post(&Transfer::write, std::move(done), std::move(data));
  }

  void finish(Done<void> done) override { post(&Transfer::finish, std::move(done)); }

  void close() override {
    multi_->post([multi = multi_, transfer = transfer_] {
      multi->end(transfer, fail(Errc::cancelled, "The HTTP request was cancelled"));
    });
  }

 private:
  template <class Member, class T, class... Args>
  void post(Member member, Done<T> done, Args... args) {
    if (!multi_->post([=, transfer = transfer_] { (*transfer.*member)(args..., done); })) {
      done(fail(Errc::cancelled, "The runtime is shutting down"));
    }
  }

  std::shared_ptr<Multi> multi_;
  std::shared_ptr<Transfer> transfer_;
};

}  // namespace

std::string_view Reply::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (key == name) {
      return value;
    }
  }
  return {};
}

Client::Client(Reactor& reactor) : multi_(std::make_shared<Multi>(reactor)) {}

Client::~Client() {
  multi_->shut_down();
}

std::shared_ptr<Call> Client::open(Request request) const {
  return std::make_shared<PostedCall>(multi_, std::move(request));
}

void Client::send(Request request, Done<Reply> done) const {
  const auto call = open(std::move(request));
  call->collect(default_max_bytes,
                [call, done = std::move(done)](Result<Reply> reply) { done(std::move(reply)); });
}

Result<Reply> Client::fetch(Request request, const std::stop_token& stop,
                            std::size_t max_bytes) const {
  if (stop.stop_requested()) {
    return fail(Errc::cancelled, "The HTTP request was cancelled");
  }
  return await_reply(*open(std::move(request)), max_bytes, stop);
}

Result<Reply> await_head(Call& call, const std::stop_token& stop) {
  return block_on<Reply>(
      call, [&](Done<Reply> done) { call.head(std::move(done)); }, stop);
}

Result<Reply> await_reply(Call& call, std::size_t max_bytes, const std::stop_token& stop) {
  return block_on<Reply>(
      call, [&](Done<Reply> done) { call.collect(max_bytes, std::move(done)); }, stop);
}

}  // namespace hutch::http_client
