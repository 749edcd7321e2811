#pragma once

#include <memory>

#include <hutch/frontends/http/connection.hpp>
#include <hutch/frontends/http/exchange.hpp>
#include <hutch/frontends/http/parser.hpp>
#include <hutch/frontends/http/server.hpp>

namespace hutch::http {

/// An exchange on a client's connection, with the steps that only the server takes.
class LiveExchange final : public Exchange {
 public:
  LiveExchange(Connection& connection, const ServerLimits& limits);

  /// Reads the request's head. False if the client sent nothing within `patience`.
  Task<Result<bool>> read_head(Duration patience);

  /// Sends a whole reply, or ends the one that was begun.
  void finish(Response response);

  /// Whether the connection can take another request, after skipping a short unread body.
  Task<bool> can_go_on();

  int status() const { return status_; }

  Task<Result<std::string>> read(bool patient) override;
  Task<Result<std::string>> read_all(std::size_t limit) override;
  std::stop_token left() const override { return connection_.left(); }
  void begin(int status, Headers headers, std::optional<std::uint64_t> length) override;
  bool begun() const override { return status_ != 0; }
  Task<Result<void>> write(Bytes data) override;
  void keep_alive(Duration interval, std::string filler) override;

 private:
  enum class Framing : std::uint8_t { no_body, length, chunks, until_close };

  Failure refuse(int status, Failure failure);
  Task<Result<std::string>> read_raw();
  Task<> fill_silences(Duration interval, std::string filler);
  void send(std::string_view data);

  Connection& connection_;
  const ServerLimits& limits_;
  std::unique_ptr<Parser> parser_;
  Parser::Message& parsed_ = parser_->message;
  bool owes_continue_ = false;
  bool reusable_ = true;
  bool finished_ = false;
  int status_ = 0;
  Framing framing_ = Framing::no_body;
  std::uint64_t bytes_owed_ = 0;
  Deadline last_sent_{};
  Task<> filler_;
};

}  // namespace hutch::http
