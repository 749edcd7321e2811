#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include <curl/curl.h>

#include <hutch/platform/http_client/http_client.hpp>

namespace hutch::http_client {

/// One request's easy handle and the callers that wait on it. For the reactor's thread alone.
class Transfer : public std::enable_shared_from_this<Transfer> {
 public:
  Transfer(Multi& multi, Request request) : multi_(multi), request_(std::move(request)) {}

  Result<void> prepare();
  CURL* handle() const { return easy_.get(); }
  Result<void> outcome_of(CURLcode code) const;

  /// Takes the outcome, once libcurl has let go of the handle. The first one stands.
  void ended(Result<void> outcome);

  /// Answers whichever callers can be answered now.
  void settle();

  void head(Done<Reply> done);
  void collect(std::size_t max_bytes, Done<Reply> done);
  void read(Done<Bytes> done);
  void write(Bytes data, Done<void> done);
  void finish(Done<void> done);

 private:
  static int on_attempt(void* self, char* peer, char* local, int peer_port, int local_port);
  static std::size_t on_header(char* data, std::size_t size, std::size_t count, void* self);
  static std::size_t on_download(char* data, std::size_t size, std::size_t count, void* self);
  static std::size_t on_upload(char* data, std::size_t size, std::size_t count, void* self);

  Result<void> set_headers();
  void set_body();
  void take_header(std::string_view line);
  void resume();
  void settle_reader();
  void settle_collector();
  void settle_writer();

  Multi& multi_;
  Request request_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> lines_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{nullptr, curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::optional<Result<void>> outcome_;
  bool paused_ = false;
  bool attempted_ = false;

  Reply reply_;
  bool head_complete_ = false;
  std::string downloaded_;
  std::size_t max_collected_ = 0;
  Done<Reply> on_head_;
  Done<Reply> on_collected_;
  Done<Bytes> on_read_;

  Bytes unsent_;
  bool finishing_ = false;
  bool finished_ = false;
  Done<void> on_sent_;
};

}  // namespace hutch::http_client
