#include <hutch/frontends/e2b/codecs/gzip.hpp>
#include <hutch/frontends/e2b/codecs/multipart.hpp>
#include <hutch/frontends/e2b/envd/routes.hpp>
#include <hutch/frontends/e2b/envd/sandbox_access.hpp>
#include <hutch/frontends/e2b/envd/users.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::e2b {
namespace {

constexpr std::size_t max_files_per_upload = 10'000;

/// A file up to this size is written in one call, and a larger one in pieces of about this size.
constexpr std::size_t write_bytes = std::size_t{256} << 10;

/// An upload's body, decompressed.
class Body {
 public:
  Body(Exchange& exchange, bool compressed) : exchange_(exchange) {
    if (compressed) {
      gzip_.emplace();
    }
  }

  /// The next piece, or none at the end.
  Task<Result<std::string>> read() { return gzip_ ? inflate() : exchange_.read(); }

 private:
  Task<Result<std::string>> inflate() {
    while (true) {
      HUTCH_CO_LET(piece, gzip_->next());
      if (piece.size() == GzipReader::max_piece_bytes) {
        // Little input may expand to a great deal, so this yields to let other requests run.
        co_await http::sleep(Duration::zero());
      }
      if (!piece.empty()) {
        co_return std::move(piece);
      }
      HUTCH_AWAIT_LET(compressed, exchange_.read());
      if (compressed.empty()) {
        co_return gzip_->finish().map([] { return std::string{}; });
      }
      gzip_->feed(std::move(compressed));
    }
  }

  Exchange& exchange_;
  std::optional<GzipReader> gzip_;
};

/// One file on its way in. It takes its new content only at `finish`.
class IncomingFile {
 public:
  IncomingFile(Files files, std::string path) : files_(std::move(files)), path_(std::move(path)) {}

  Task<Result<void>> append(std::string bytes) {
    unwritten_ += bytes;
    if (unwritten_.size() < write_bytes) {
      co_return Result<void>{};
    }
    if (!stream_) {
      HUTCH_AWAIT_LET(opened, files_.open_write_async(path_));
      stream_ = std::move(opened);
    }
    HUTCH_AWAIT(stream_->write_async(std::exchange(unwritten_, {})));
    co_return Result<void>{};
  }

  /// Returns the file's absolute path.
  Task<Result<std::string>> finish() {
    if (stream_) {
      HUTCH_AWAIT(stream_->write_async(std::move(unwritten_)));
      HUTCH_AWAIT(stream_->finish_async());
    } else {
      HUTCH_AWAIT(files_.write_async(path_, std::move(unwritten_)));
    }
    if (path_.starts_with('/')) {
      co_return path_;
    }
    HUTCH_AWAIT_LET(file, files_.stat_async(path_));
    co_return file.path;
  }

 private:
  Files files_;
  std::string path_;
  std::string unwritten_;
  std::optional<Stream> stream_;
};

Task<Result<std::string>> required_path(SandboxAccess access, std::string path) {
  if (path.empty()) {
    co_return fail(Errc::invalid_argument, "The file has no name; pass `path` in the query");
  }
  co_return co_await resolve_as_user(access, path);
}

/// The files of one upload. Each is named by the query's `path`, or else by its part of the form.
class Upload {
 public:
  Upload(SandboxAccess access, std::string path)
      : access_(std::move(access)), path_(std::move(path)) {}

  Task<Result<void>> take(PartEvent event) {
    if (const auto* start = std::get_if<PartStart>(&event)) {
      if (start->name == "file") {
        HUTCH_AWAIT(begin_file(start->filename));
      }
    } else if (auto* data = std::get_if<PartData>(&event); data != nullptr && file_) {
      HUTCH_AWAIT(file_->append(std::move(data->bytes)));
    } else if (file_) {
      HUTCH_AWAIT_LET(path, file_->finish());
      written_.push_back(std::move(path));
      file_.reset();
    }
    co_return Result<void>{};
  }

  const std::vector<std::string>& written() const { return written_; }

 private:
  Task<Result<void>> begin_file(std::string filename) {
    if (written_.size() == (path_.empty() ? max_files_per_upload : 1)) {
      co_return fail(Errc::invalid_argument,
                     "An upload holds one file if it has a `path`, and at most {} otherwise",
                     max_files_per_upload);
    }
    HUTCH_AWAIT_LET(path, required_path(access_, path_.empty() ? filename : path_));
    file_.emplace(access_.files(), path);
    co_return Result<void>{};
  }

  SandboxAccess access_;
  std::string path_;
  std::optional<IncomingFile> file_;
  std::vector<std::string> written_;
};

Task<Result<void>> receive_raw(Body& body, Upload& upload) {
  HUTCH_AWAIT(upload.take(PartStart{.name = "file"}));
  while (true) {
    HUTCH_AWAIT_LET(bytes, body.read());
    if (bytes.empty()) {
      HUTCH_AWAIT(upload.take(PartEnd{}));
      co_return Result<void>{};
    }
    HUTCH_AWAIT(upload.take(PartData{std::move(bytes)}));
  }
}

Task<Result<void>> receive_form(Body& body, std::string_view content_type, Upload& upload) {
  HUTCH_CO_LET(form, MultipartReader::for_content_type(content_type));
  while (true) {
    HUTCH_AWAIT_LET(bytes, body.read());
    if (bytes.empty()) {
      co_return form.finish();
    }
    HUTCH_CO_LET(events, form.feed(bytes));
    for (auto& event : events) {
      HUTCH_AWAIT(upload.take(std::move(event)));
    }
  }
}

Result<void> refuse_metadata(const http::Request& request) {
  constexpr std::string_view prefix = "X-Metadata-";
  for (const auto& [name, value] : request.headers) {
    if (equals_ignoring_case(name.substr(0, prefix.size()), prefix)) {
      return fail(Errc::feature_not_supported, "Hutch does not support metadata on files");
    }
  }
  return {};
}

Json written_json(const std::string& path) {
  return {{"name", name_of(path)}, {"path", path}, {"type", "file"}};
}

Reply receive(Api api, Exchange& exchange) {
  HUTCH_AWAIT_LET(access, authorize_transfer(api, exchange));
  const auto& request = exchange.request;
  HUTCH_CO_TRY(refuse_metadata(request));
  const auto encoding = request.header("Content-Encoding").value_or("identity");
  const bool compressed = equals_ignoring_case(encoding, "gzip");
  if (!compressed && encoding != "identity") {
    exchange.refusal_status = 415;
    co_return fail(Errc::invalid_argument, "An upload can be compressed only with gzip");
  }
  Body body{exchange, compressed};
  Upload upload{access, request.query("path").value_or("")};
  const auto type = request.header("Content-Type").value_or("");
  constexpr std::string_view multipart = "multipart/";
  const bool is_form = equals_ignoring_case(type.substr(0, multipart.size()), multipart);
  HUTCH_AWAIT(is_form ? receive_form(body, type, upload) : receive_raw(body, upload));
  if (upload.written().empty()) {
    co_return fail(Errc::invalid_argument, "The form has no part named `file`");
  }
  co_return http::json_response(200, json_text(array_of(upload.written(), written_json)));
}

/// A signed URL shares the API's origin, so a browser must never run what it serves.
http::Headers download_headers(std::string_view path) {
  const auto name = percent_encode(path.substr(path.rfind('/') + 1));
  return {{"Content-Type", "application/octet-stream"},
          {"Content-Disposition", "attachment; filename*=UTF-8''" + name},
          {"X-Content-Type-Options", "nosniff"},
          {"Content-Security-Policy", "sandbox"}};
}

Reply send(Api api, Exchange& exchange) {
  HUTCH_AWAIT_LET(access, authorize_transfer(api, exchange));
  HUTCH_AWAIT_LET(path, required_path(access, exchange.request.query("path").value_or("")));
  HUTCH_AWAIT_LET(file, access.files().open_read_async(path));
  HUTCH_AWAIT_LET(piece, file.read_async());
  if (piece.empty()) {
    co_return http::Response{.headers = download_headers(path)};
  }
  exchange.begin(200, download_headers(path));
  while (!piece.empty()) {
    auto reading = file.read_async();
    HUTCH_AWAIT(exchange.write(piece));
    HUTCH_AWAIT_LET(next, std::move(reading));
    piece = std::move(next);
  }
  co_return http::streamed();
}

}  // namespace

void add_transfer_routes(Api api, http::Router& router) {
  router.add("GET", "/files", api.handler(send));
  router.add("POST", "/files", api.handler(receive));
}

}  // namespace hutch::e2b
