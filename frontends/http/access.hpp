#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include <hutch/messages/error.hpp>

namespace hutch::http {

/// Compares in a time that depends on neither text's content.
bool same_secret(std::string_view left, std::string_view right);

/// The key in `file`, which no other user may be able to reach.
Result<std::string> load_key(const std::filesystem::path& file);

/// The key in `file`, which is generated, for its owner alone to read, if it is missing.
Result<std::string> load_or_make_key(const std::filesystem::path& file);

/// The names under which a server answers. A web page can point its own name at 127.0.0.1, and the
/// browser then lets it read the replies. So a server on loopback answers only to loopback names
/// and addresses, and to its domain and the names beneath that. Any other server answers to all.
class HostNames {
 public:
  /// `address` is where the server listens. `domain` may be empty, or end in a port.
  HostNames(std::string_view address, std::string_view domain);

  /// Judges a `Host` header. Its port is ignored, since a tunnel or a proxy changes that. An empty
  /// one passes, since no browser sends it.
  Result<void> check(std::string_view host) const;

 private:
  bool on_loopback_;
  std::string domain_;
};

/// A server's credentials. Tokens derive from the key, so they need no storage, survive a restart
/// and are revoked with it.
class Access {
 public:
  explicit Access(std::string key) : key_(std::move(key)) {}

  bool is_key(std::string_view candidate) const { return same_secret(key_, candidate); }

  /// Opens one sandbox's commands, files and ports.
  std::string sandbox_token(std::string_view uid) const;
  bool is_sandbox_token(std::string_view uid, std::string_view candidate) const {
    return same_secret(sandbox_token(uid), candidate);
  }

  /// Opens one sandbox's ports and nothing else.
  std::string port_token(std::string_view uid) const;
  bool is_port_token(std::string_view uid, std::string_view candidate) const {
    return same_secret(port_token(uid), candidate);
  }

  /// Opens the files of one volume.
  std::string volume_token(std::string_view uid) const;

  /// Whether `text` holds the key, or what looks like any sandbox's token.
  bool holds_credential(std::string_view text) const;

 private:
  std::string key_;
};

}  // namespace hutch::http
