#include <fcntl.h>
#include <sys/socket.h>

#include <functional>
#include <map>

#include <nlohmann/json.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/awaited.hpp>
#include <hutch/platform/text/base64.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/docker/engine.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch::docker {
namespace {

using nlohmann::json;

// The longest head of a reply, line of an event stream, or body of a refusal.
constexpr std::size_t max_text = std::size_t{1} << 20;

// The engine writes out the holes of sparse files, so a small sandbox can export without end.
constexpr std::uint64_t max_export_bytes = std::uint64_t{32} << 30;

// The engine has no status or code for a full disk.
Failure engine_says(Errc code, const std::string& message) {
  return fail(tells_of_full_disk(message) ? Errc::resource_exhausted : code,
              "The Docker engine says: {}", message);
}

Failure refusal(int status, const std::string& body) {
  const auto parsed = json::parse(body, nullptr, false);
  const auto code = status == 404   ? Errc::not_found
                    : status == 400 ? Errc::invalid_config
                                    : Errc::internal;
  return engine_says(
      code, parsed.contains("message") ? parsed.value("message", "") : body.substr(0, 500));
}

}  // namespace

std::string with_tag(const std::string& image) {
  const auto name = image.substr(image.rfind('/') + 1);
  return name.find_first_of(":@") == std::string::npos ? image + ":latest" : image;
}

// Paths carry no version, so each engine answers in its own newest.
http_client::Request Engine::request(const std::string& method, const std::string& target) const {
  const auto origin = address_.host.empty() ? "localhost" : address_.host + ":" + address_.port;
  return {.method = method,
          .url = "http://" + origin + target,
          .unix_socket = address_.unix_socket,
          .timeout = limit_};
}

http_client::Client& Engine::client() const {
  return services_.shared<http_client::Client>();
}

Engine Engine::for_at_most(Duration limit) const {
  Engine engine{address_, services_, {}};
  engine.limit_ = limit;
  return engine;
}

Error Engine::unreachable(const Error& cause) const {
  if (stop_.stop_requested()) {
    return {Errc::cancelled, "The call to the Docker engine was called off"};
  }
  // For a socket, libcurl's words would name a host and a port that play no part.
  const auto detail = address_.host.empty() ? "" : fmt::format(" ({})", cause.message);
  return {Errc::isolation_unavailable,
          fmt::format("Cannot reach the Docker engine at {}{}. Start it, see that this user may "
                      "open its socket, or set DOCKER_HOST",
                      address_.text, detail)};
}

template <class T>
Result<T> Engine::or_unreachable(Result<T> result) const {
  return std::move(result).map_error([this](const Error& cause) { return unreachable(cause); });
}

Result<json> Engine::fetch(http_client::Request request) const {
  HUTCH_LET(reply, or_unreachable(client().fetch(std::move(request), stop_)));
  // 304 says that a container is started or stopped already.
  if (!reply.ok() && reply.status != 304) {
    return refusal(reply.status, reply.body);
  }
  auto body = reply.body.empty() ? json{} : json::parse(reply.body, nullptr, false);
  if (body.is_discarded()) {
    return fail(Errc::internal, "What answers at {} is no Docker engine", address_.text);
  }
  return body;
}

Result<json> Engine::call(const std::string& method, const std::string& target) const {
  return fetch(request(method, target));
}

Result<json> Engine::post(const std::string& target, const json& body) const {
  auto made = request("POST", target);
  made.headers = {{"Content-Type", "application/json"}};
  try {
    made.body = body.dump();
  } catch (const json::type_error&) {
    return fail(Errc::invalid_config, "Docker takes only UTF-8 in names and paths");
  }
  return fetch(std::move(made));
}

Result<void> Engine::unpack(const std::string& container, std::string archive) const {
  auto made = request("PUT", "/containers/" + percent_encode(container) + "/archive?path=/");
  made.headers = {{"Content-Type", "application/x-tar"}};
  made.body = std::move(archive);
  HUTCH_TRY(fetch(std::move(made)));
  return {};
}

Result<std::string> Engine::link_target(const std::string& container,
                                        const std::string& path) const {
  const auto target =
      "/containers/" + percent_encode(container) + "/archive?path=" + percent_encode(path);
  HUTCH_LET(reply, or_unreachable(client().fetch(request("HEAD", target), stop_)));
  if (reply.status == 404) {
    return "";
  }
  const auto status = json::parse(
      from_base64(reply.header("x-docker-container-path-stat")).value_or(""), nullptr, false);
  if (!reply.ok() || !status.is_object()) {
    return fail(Errc::mount_failed,
                "The Docker engine cannot look at {} in the container (HTTP {})", path,
                reply.status);
  }
  return status.value("linkTarget", "");
}

Result<void> Engine::read_body(http_client::Call& call,
                               const std::function<Result<void>(std::string_view)>& take) const {
  HUTCH_LET(head, or_unreachable(http_client::await_head(call, stop_)));
  if (!head.ok()) {
    HUTCH_LET(reply, http_client::await_reply(call, max_text, stop_));
    return refusal(reply.status, reply.body);
  }
  while (true) {
    const auto read = [&](const Done<Bytes>& done) { call.read(done); };
    HUTCH_LET(bytes, or_unreachable(block_on<Bytes>(call, read, stop_)));
    if (bytes.empty()) {
      return {};
    }
    HUTCH_TRY(take(bytes.view()));
  }
}

// Each event is a line of JSON. A failure arrives as an event too, under the status 200.
Result<void> Engine::read_events(http_client::Call& call, const OnEvent& on_event) const {
  std::string lines;
  return read_body(call, [&](std::string_view bytes) -> Result<void> {
    lines += bytes;
    for (std::size_t end = 0; (end = lines.find('\n')) != std::string::npos;) {
      const auto event = json::parse(lines.substr(0, end), nullptr, false);
      lines.erase(0, end + 1);
      if (event.contains("errorDetail") || event.contains("error")) {
        // Docker has deprecated `error`, but it is all that some other engines send.
        return engine_says(Errc::internal, event.value(json::json_pointer{"/errorDetail/message"},
                                                       event.value("error", "")));
      }
      if (event.is_object()) {
        on_event(event);
      }
    }
    return lines.size() <= max_text
               ? Result<void>{}
               : fail(Errc::internal, "The Docker engine sent an endless line");
  });
}

Result<void> Engine::pull(const std::string& image, const ProgressCallback& on_progress) const {
  const auto call =
      client().open(request("POST", "/images/create?fromImage=" + percent_encode(with_tag(image))));
  const auto activity = "Pulling " + image;
  std::map<std::string, Progress> layers;
  return read_events(*call, [&](const json& event) {
    if (!on_progress || event.value("status", "") != "Downloading") {
      return;
    }
    const auto detail = event.value("progressDetail", json::object());
    layers[event.value("id", "")] = {.bytes_done = detail.value("current", std::uint64_t{0}),
                                     .bytes_total = detail.value("total", std::uint64_t{0})};
    Progress whole{.activity = activity};
    for (const auto& [id, layer] : layers) {
      whole.bytes_done += layer.bytes_done;
      whole.bytes_total += layer.bytes_total;
    }
    on_progress(whole);
  });
}

Result<void> Engine::export_files(const std::string& container,
                                  const std::filesystem::path& file) const {
  const Fd out{::open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (!out) {
    return storage::path_failure("create", file);
  }
  const auto call =
      client().open(request("GET", "/containers/" + percent_encode(container) + "/export"));
  off_t size = 0;
  return read_body(*call, [&](std::string_view bytes) -> Result<void> {
    if (size + bytes.size() > max_export_bytes) {
      return fail(Errc::resource_exhausted, "The container's files take more than {} GiB",
                  max_export_bytes >> 30);
    }
    if (!storage::write_at(out.get(), bytes, std::exchange(size, size + bytes.size()))) {
      return storage::path_failure("write", file);
    }
    return {};
  });
}

// The file may come from an imported archive, where it could be a symlink or a FIFO.
Result<std::string> Engine::import_files(const std::filesystem::path& file) const {
  const Fd in{::open(file.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  if (!in) {
    return storage::path_failure("open", file);
  }
  // The label makes each image one of its own, so that no two sandboxes share one.
  auto made = request("POST", "/images/create?fromSrc=-&changes=" +
                                  percent_encode("LABEL hutch.restored=" + make_uid()));
  made.stream_body = true;
  const auto call = client().open(std::move(made));
  for (bool more = true; more;) {
    std::string part(std::size_t{1} << 20, '\0');
    const auto size = retry_interrupted([&] { return ::read(in.get(), part.data(), part.size()); });
    if (size < 0) {
      return storage::path_failure("read", file);
    }
    part.resize(size);
    const auto send = [&](const Done<void>& done) {
      size == 0 ? call->finish(done) : call->write(Bytes{std::move(part)}, done);
    };
    // If the engine takes no more, its reply says why.
    more = block_on<void>(*call, send, stop_) && size > 0;
  }
  std::string image;
  HUTCH_TRY(read_events(*call, [&](const json& event) { image = event.value("status", image); }));
  if (!image.starts_with("sha256:")) {
    return fail(Errc::internal, "The Docker engine did not name the image that it imported");
  }
  return image;
}

Result<Fd> Engine::attach(const std::string& container) const {
  return upgrade(
      "/containers/" + percent_encode(container) + "/attach?stream=1&stdin=1&stdout=1&stderr=1",
      "");
}

Result<Fd> Engine::execute(const std::string& container, const std::string& user,
                           const std::vector<std::string>& argv) const {
  HUTCH_LET(created,
            post("/containers/" + percent_encode(container) + "/exec", {{"User", user},
                                                                        {"Cmd", argv},
                                                                        {"WorkingDir", "/"},
                                                                        {"AttachStdin", true},
                                                                        {"AttachStdout", true},
                                                                        {"AttachStderr", true}}));
  if (!created.contains("Id") || !created["Id"].is_string()) {
    return fail(Errc::internal, "The Docker engine did not name the process that it made");
  }
  return upgrade("/exec/" + percent_encode(created["Id"].get<std::string>()) + "/start", "{}");
}

// libcurl cannot hand over a connection that has been upgraded, so this one request is by hand.
Result<Fd> Engine::upgrade(const std::string& target, std::string_view body) const {
  HUTCH_LET(socket, or_unreachable(connect_to(address_)));
  const std::stop_callback on_stop{stop_, [fd = socket.get()] { ::shutdown(fd, SHUT_RDWR); }};
  const auto head = fmt::format(
      "POST {} HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n"
      "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
      target, body.size(), body);
  bool open = ::send(socket.get(), head.data(), head.size(), MSG_NOSIGNAL) == std::ssize(head);
  // The head is read a byte at a time, since what follows it is the container's output.
  std::string reply;
  while (open && !reply.ends_with("\r\n\r\n") && reply.size() < max_text) {
    char byte = 0;
    open = retry_interrupted([&] { return ::read(socket.get(), &byte, 1); }) == 1;
    reply += byte;
  }
  if (!open) {
    return Failure{unreachable({Errc::internal, "it closed the connection"})};
  }
  if (!reply.starts_with("HTTP/1.1 101")) {
    return fail(Errc::internal, "The Docker engine would not attach to the container: {}",
                reply.substr(0, reply.find('\r')));
  }
  return std::move(socket);
}

}  // namespace hutch::docker
