#include "served.hpp"

#include <csignal>

#include <fmt/core.h>

namespace hutch::test {
namespace {

std::string full_path(const std::string& path) {
  return path.starts_with('/') ? path : "/v1/sandboxes/" + path;
}

}  // namespace

Served::Served(std::string flags, const std::string& set_up) : flags_(std::move(flags)) {
  REQUIRE(sh(set_up).status == 0);
  restart();
}

Served::~Served() {
  // Killed, it would leave its sandboxes' cgroups to a restart that never comes.
  if (server_ && std::uncaught_exceptions() == 0) {
    CHECK(end(SIGTERM).status == 0);
  }
}

Finished Served::end(int signal) {
  server_->signal(signal);
  auto finished = server_->finish();
  server_.reset();
  return finished;
}

void Served::restart() {
  server_.emplace(script("exec hutch serve --listen 127.0.0.1:0 " + flags_));
  server_->await_output("E2B_DOMAIN");
  const auto found = sh("cat $HUTCH_STATE_DIR/server-url $HUTCH_STATE_DIR/api-key").out;
  std::istringstream{found} >> address.url >> address.key;
  client_ = must(client::Client::open(address));
}

std::string Served::script(const std::string& text) const {
  return fmt::format("export FILES='{0}' HUTCH_STATE_DIR='{0}/state'\n{1}", files.path().string(),
                     text);
}

Result<Json> Served::call(const std::string& method, const std::string& path,
                          const std::string& body) const {
  return client_->call({method, full_path(path), body});
}

client::Transfer Served::begin(const std::string& method, const std::string& path,
                               const std::string& body) const {
  return client_->begin({method, full_path(path), body});
}

RawClient Served::raw(const std::string& head, const std::string& headers,
                      const std::string& body) const {
  return RawClient{port(),
                   fmt::format("{} HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}",
                               head, body.size(), headers, body)};
}

std::uint16_t Served::port() const {
  return static_cast<std::uint16_t>(std::stoi(address.url.substr(address.url.rfind(':') + 1)));
}

}  // namespace hutch::test
