#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <filesystem>
#include <memory>

#include <nlohmann/json.hpp>

#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/providers/docker/engine_address.hpp>
#include <hutch/storage/disk.hpp>

namespace hutch::docker {
namespace {

Result<Fd> connected_socket(const sockaddr& address, socklen_t size) {
  Fd socket{::socket(address.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const timeval patience{.tv_sec = 60, .tv_usec = 0};
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (!socket || ::connect(socket.get(), &address, size) != 0) {
    return system_failure(errno, "Cannot connect");
  }
  return socket;
}

namespace fs = std::filesystem;
using nlohmann::json;

/// A file's JSON object. A file that is missing, empty or closed to this user has no settings, as
/// for the `docker` command.
Result<json> read_settings(const fs::path& file) {
  const auto text = storage::read_small_file(file).value_or("");
  auto settings = text.find_first_not_of(" \t\r\n") == std::string::npos
                      ? json::object()
                      : json::parse(text, nullptr, false);
  if (!settings.is_object()) {
    return fail(Errc::invalid_config,
                "Docker's {} is not a JSON object, so the engine to use is unknown. Repair it, or "
                "set DOCKER_HOST",
                file.string());
  }
  return settings;
}

std::string text_at(const json& settings, const char* pointer) {
  const json::json_pointer place{pointer};
  return settings.contains(place) && settings.at(place).is_string()
             ? settings.at(place).get<std::string>()
             : "";
}

Result<std::string> host_of(const std::string& name, const fs::path& contexts) {
  HUTCH_LET(folders, storage::list_directory(contexts / "meta"));
  for (const auto& folder : folders) {
    const auto context = read_settings(contexts / "meta" / folder / "meta.json");
    auto host = context ? text_at(*context, "/Endpoints/docker/Host") : "";
    if (host.empty() || text_at(*context, "/Name") != name) {
      continue;
    }
    std::error_code absent;
    const bool has_tls =
        fs::exists(contexts / "tls" / folder / "docker", absent) ||
        context->at("Endpoints").at("docker").value("SkipTLSVerify", json{}) == true;
    if (has_tls && host.starts_with("tcp://")) {
      return fail(Errc::invalid_config,
                  "The Docker context '{}' uses TLS, which Hutch does not. Forward the engine's "
                  "socket to this machine, and set DOCKER_HOST",
                  name);
    }
    return host;
  }
  return fail(Errc::invalid_config,
              "The Docker context '{}' is not in {}. Choose one with `docker context use`, or set "
              "DOCKER_HOST",
              name, contexts.string());
}

}  // namespace

Result<EngineAddress> engine_address(std::string host) {
  EngineAddress address{.text = std::move(host)};
  const auto rest = address.text.substr(address.text.find(':') + 1);
  if (address.text.starts_with("unix:///") && rest.size() - 2 < sizeof(sockaddr_un::sun_path)) {
    address.unix_socket = rest.substr(2);
    return address;
  }
  const auto colon = rest.rfind(':');
  if (address.text.starts_with("tcp://") && colon != std::string::npos &&
      environment_variable("DOCKER_TLS_VERIFY").empty()) {
    address.host = rest.substr(2, colon - 2);
    address.port = rest.substr(colon + 1, rest.find('/', colon) - colon - 1);
    return address;
  }
  return fail(Errc::invalid_config,
              "Cannot use the Docker engine at '{}': give unix:///PATH, or tcp://HOST:PORT without "
              "TLS. For TLS or ssh, forward the engine's socket to this machine",
              address.text);
}

Result<Fd> connect_to(const EngineAddress& address) {
  if (!address.unix_socket.empty()) {
    sockaddr_un local{.sun_family = AF_UNIX, .sun_path = {}};
    address.unix_socket.copy(local.sun_path, sizeof local.sun_path - 1);
    return connected_socket(reinterpret_cast<const sockaddr&>(local), sizeof local);
  }
  auto host = address.host;
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int error = ::getaddrinfo(host.c_str(), address.port.c_str(), &hints, &first);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> found{first, ::freeaddrinfo};
  Result<Fd> socket = fail(Errc::not_found, "{}", ::gai_strerror(error));
  for (const auto* next = first; next != nullptr && !socket; next = next->ai_next) {
    socket = connected_socket(*next->ai_addr, next->ai_addrlen);
  }
  return socket;
}

Result<std::string> current_context_host() {
  const auto chosen = environment_variable("DOCKER_CONFIG");
  const auto directory =
      chosen.empty() ? fs::path{environment_variable("HOME") + "/.docker"} : fs::path{chosen};
  auto name = environment_variable("DOCKER_CONTEXT");
  if (name.empty()) {
    HUTCH_LET(settings, read_settings(directory / "config.json"));
    name = text_at(settings, "/currentContext");
  }
  return name.empty() || name == "default" ? std::string{} : host_of(name, directory / "contexts");
}

}  // namespace hutch::docker
