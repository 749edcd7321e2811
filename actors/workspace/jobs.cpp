#include <climits>

#include <hutch/actors/workspace/jobs.hpp>

namespace hutch {
namespace {

using Stop = const std::stop_token&;

OpenedStream as_stream(std::shared_ptr<Channel> channel) {
  return {.channel = std::move(channel)};
}

Result<void> check_port(std::uint16_t port) {
  if (port == 0) {
    return fail(Errc::invalid_argument, "A port is a number from 1 to 65535");
  }
  return {};
}

}  // namespace

Result<std::string> Workspace::resolve(const std::string& path) const {
  if (path.empty()) {
    return fail(Errc::invalid_argument, "The path is empty; '.' is the working directory");
  }
  if (path.find('\0') != std::string::npos) {
    return fail(Errc::invalid_argument, "The path contains a NUL byte");
  }
  if (path.size() >= PATH_MAX) {
    return fail(Errc::invalid_argument, "The path is longer than {} bytes", PATH_MAX - 1);
  }
  if (path.starts_with('/')) {
    return path;
  }
  if (path == "." && !working_directory.empty()) {
    return working_directory;
  }
  return working_directory + (working_directory.ends_with('/') ? "" : "/") + path;
}

Result<std::string> perform(const request::ReadFile& request, const Workspace& in, Stop stop) {
  HUTCH_LET(path, in.resolve(request.path));
  return in.files->read(path, stop);
}

Result<void> perform(request::WriteFiles& request, const Workspace& in, Stop stop) {
  for (auto& file : request.files) {
    HUTCH_LET(path, in.resolve(file.path));
    file.path = std::move(path);
  }
  return in.files->write(request.files, stop);
}

Result<FileInfo> perform(const request::StatFile& request, const Workspace& in, Stop stop) {
  HUTCH_LET(path, in.resolve(request.path));
  return in.files->stat(path, stop);
}

Result<std::vector<FileInfo>> perform(const request::ListFiles& request, const Workspace& in,
                                      Stop stop) {
  if (request.depth == 0) {
    return fail(Errc::invalid_argument, "A listing's depth must be at least 1");
  }
  HUTCH_LET(path, in.resolve(request.path));
  return in.files->list(path, request.depth, stop);
}

Result<bool> perform(const request::MakeDirectory& request, const Workspace& in, Stop stop) {
  HUTCH_LET(path, in.resolve(request.path));
  return in.files->make_directory(path, stop);
}

Result<void> perform(const request::MoveFile& request, const Workspace& in, Stop stop) {
  HUTCH_LET(from, in.resolve(request.from));
  HUTCH_LET(to, in.resolve(request.to));
  return in.files->move(from, to, stop);
}

Result<bool> perform(const request::RemoveFile& request, const Workspace& in, Stop stop) {
  HUTCH_LET(path, in.resolve(request.path));
  return in.files->remove(path, stop);
}

Result<OpenedStream> perform(const request::OpenRead& request, const Workspace& in, Stop stop) {
  HUTCH_LET(path, in.resolve(request.path));
  return in.files->open_read(path, request.offset, stop).map(as_stream);
}

Result<OpenedStream> perform(const request::OpenWrite& request, const Workspace& in, Stop stop) {
  HUTCH_LET(path, in.resolve(request.path));
  return in.files->open_write(path, request.mode, stop).map(as_stream);
}

Result<OpenedStream> perform(const request::OpenWatch& request, const Workspace& in, Stop stop) {
  HUTCH_LET(path, in.resolve(request.path));
  HUTCH_LET(watcher, in.files->watch(path, request.recursive, stop));
  return OpenedStream{.watcher = std::move(watcher)};
}

Result<OpenedStream> perform(const request::OpenPort& request, const Workspace& in, Stop stop) {
  HUTCH_TRY(check_port(request.port));
  return in.ports->connect(request.port, stop).map(as_stream);
}

Result<std::string> perform(const request::GetPortUrl& request, const Workspace& in, Stop stop) {
  HUTCH_TRY(check_port(request.port));
  return in.ports->url(request.port, stop);
}

Result<ScreenSize> perform(const request::GetScreenSize& /*request*/, const Workspace& in,
                           Stop stop) {
  return in.desktop->size(stop);
}

Result<Screenshot> perform(const request::TakeScreenshot& /*request*/, const Workspace& in,
                           Stop stop) {
  return in.desktop->screenshot(stop);
}

Result<void> perform(const request::SendInput& request, const Workspace& in, Stop stop) {
  return in.desktop->send(request.input, stop);
}

}  // namespace hutch
