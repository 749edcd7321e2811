#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/awaited.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/e2b/file_streams.hpp>
#include <hutch/providers/e2b/files.hpp>
#include <hutch/providers/e2b/helper_commands.hpp>

namespace hutch::e2b_client {
namespace {

/// No write sets a setuid or setgid bit.
constexpr std::uint32_t permission_bits = 0777;

/// Blocks until the call that `begin` makes is done, or `stop` is requested.
Result<void> finish_or_cancel(const std::function<void(Done<void>)>& begin,
                              const std::stop_token& stop) {
  return block_on<void>(begin, stop)
      .value_or(fail(Errc::cancelled, "The file operation was cancelled"));
}

class RemoteFiles final : public FileSystem {
 public:
  RemoteFiles(std::shared_ptr<Envd> envd, std::shared_ptr<CommandRunner> commands)
      : envd_(std::move(envd)), commands_(std::move(commands)) {}

  Result<std::string> read(Path path, Stop stop) override {
    return envd_->fetch(file_request("GET", path), stop);
  }

  Result<void> write(const std::vector<FileWrite>& files, Stop stop) override {
    for (const auto& file : files) {
      // envd writes into the file itself, but as root, whom a read-only mode does not stop.
      const auto old = file.preserve ? stat(file.path, stop) : Result<FileInfo>{Failure{Error{}}};
      if (old && (old->mode & 0222) == 0) {
        return fail(Errc::permission_denied, "Cannot write '{}': its mode is read-only", file.path);
      }
      auto request = file_request("POST", file.path);
      request.body = file.content;
      HUTCH_TRY(envd_->fetch(std::move(request), stop));
      HUTCH_TRY(finish_or_cancel(mode_setter(file.path, old ? std::nullopt : file.mode), stop));
    }
    return {};
  }

  Result<FileInfo> stat(Path path, Stop stop) override {
    HUTCH_LET(answer, call("Stat", path_body(path), stop));
    return answer.checked(file_in(answer.object("entry")));
  }

  Result<std::vector<FileInfo>> list(Path path, std::uint32_t depth, Stop stop) override {
    HUTCH_LET(answer, call("ListDir", list_body(path, depth), stop));
    std::vector<FileInfo> entries;
    for (const auto& entry : answer.objects("entries")) {
      entries.push_back(file_in(entry));
    }
    if (entries.size() > max_listed_files) {
      return fail(Errc::resource_exhausted, "{} has more than {} entries", path, max_listed_files);
    }
    std::sort(entries.begin(), entries.end(),
              [](const FileInfo& left, const FileInfo& right) { return left.path < right.path; });
    return answer.checked(std::move(entries));
  }

  Result<bool> make_directory(Path path, Stop stop) override {
    auto made = succeeded_unless(Errc::already_exists, call("MakeDir", path_body(path), stop));
    // envd keeps `already_exists` for a directory.
    if (!made && made.error().code == Errc::invalid_argument && stat(path, stop)) {
      made.error().code = Errc::already_exists;
    }
    return made;
  }

  Result<void> move(Path from, Path to, Stop stop) override {
    HUTCH_TRY(call("Move", move_body(from, to), stop));
    return {};
  }

  Result<bool> remove(Path path, Stop stop) override {
    HUTCH_LET(exists, succeeded_unless(Errc::not_found, call("Stat", path_body(path), stop)));
    if (exists) {
      HUTCH_TRY(call("Remove", path_body(path), stop));
    }
    return exists;
  }

  Result<std::shared_ptr<Channel>> open_read(Path path, std::uint64_t offset, Stop stop) override {
    HUTCH_LET(call, envd_->open(file_request("GET", path)));
    HUTCH_LET(head, http_client::await_head(*call, stop));
    if (!head.ok()) {
      HUTCH_LET(reply, http_client::await_reply(*call, max_refusal_bytes, stop));
      return Failure{envd_->refusal(reply)};
    }
    return download(call, offset);
  }

  Result<std::shared_ptr<Channel>> open_write(Path path, std::optional<std::uint32_t> mode,
                                              Stop /*stop*/) override {
    auto request = file_request("POST", path);
    request.stream_body = true;
    HUTCH_LET(call, envd_->open(std::move(request)));
    return upload(envd_, call, mode_setter(path, mode));
  }

  Result<std::shared_ptr<FileWatcher>> watch(Path path, bool recursive, Stop stop) override {
    HUTCH_LET(body, watch_body(path, recursive));
    HUTCH_LET(call, envd_->open(envd_->stream_request("/filesystem.Filesystem/WatchDir", body)));
    const auto stream = std::make_shared<MessageStream>(envd_, call);
    std::shared_ptr<FileWatcher> watching;
    auto started = finish_or_cancel(
        [&](Done<void> done) { watching = watcher(stream, std::move(done)); }, stop);
    if (!started) {
      stream->close();
    }
    return started.map([&] { return watching; });
  }

 private:
  static Result<bool> succeeded_unless(Errc excuse, const Result<JsonReader>& answer) {
    if (!answer && answer.error().code != excuse) {
      return Failure{answer.error()};
    }
    return answer.has_value();
  }

  Result<JsonReader> call(const std::string& method, const Result<std::string>& json, Stop stop) {
    return envd_->call("/filesystem.Filesystem/" + method, json, stop);
  }

  http_client::Request file_request(std::string method, Path path) const {
    auto request = envd_->request(std::move(method), "/files?path=" + percent_encode(path));
    request.headers.emplace_back("Content-Type", "application/octet-stream");
    return request;
  }

  std::function<void(Done<void>)> mode_setter(Path path, std::optional<std::uint32_t> mode) const {
    return [commands = commands_, path, mode](const Done<void>& done) {
      if (!mode) {
        done({});
        return;
      }
      run_helper(*commands, {.argv = {"chmod", fmt::format("{:o}", *mode & permission_bits), path}},
                 fail(Errc::permission_denied, "Wrote {}, but chmod failed on it", path).value(),
                 [done](const Result<std::string>& out) { done(out.map([](const auto&) {})); });
    };
  }

  std::shared_ptr<Envd> envd_;
  std::shared_ptr<CommandRunner> commands_;
};

}  // namespace

std::shared_ptr<FileSystem> remote_files(std::shared_ptr<Envd> envd,
                                         std::shared_ptr<CommandRunner> commands) {
  return std::make_shared<RemoteFiles>(std::move(envd), std::move(commands));
}

}  // namespace hutch::e2b_client
