#pragma once

#include <string>

#include <hutch/actors/pool_job.hpp>
#include <hutch/actors/workspace/stream_table.hpp>
#include <hutch/providers/provider.hpp>

namespace hutch {

/// The part of a running sandbox that file, port and screen requests use.
struct Workspace {
  std::shared_ptr<FileSystem> files{};
  std::shared_ptr<Ports> ports{};
  std::shared_ptr<Desktop> desktop{};
  std::string working_directory{};

  /// A caller's path as an absolute one. It is not normalized: only the sandbox knows its symlinks.
  Result<std::string> resolve(const std::string& path) const;
};

// What each request does, on a pool thread.

Result<std::string> perform(const request::ReadFile& request, const Workspace& in,
                            const std::stop_token& stop);
Result<void> perform(request::WriteFiles& request, const Workspace& in,
                     const std::stop_token& stop);
Result<FileInfo> perform(const request::StatFile& request, const Workspace& in,
                         const std::stop_token& stop);
Result<std::vector<FileInfo>> perform(const request::ListFiles& request, const Workspace& in,
                                      const std::stop_token& stop);
Result<bool> perform(const request::MakeDirectory& request, const Workspace& in,
                     const std::stop_token& stop);
Result<void> perform(const request::MoveFile& request, const Workspace& in,
                     const std::stop_token& stop);
Result<bool> perform(const request::RemoveFile& request, const Workspace& in,
                     const std::stop_token& stop);
Result<OpenedStream> perform(const request::OpenRead& request, const Workspace& in,
                             const std::stop_token& stop);
Result<OpenedStream> perform(const request::OpenWrite& request, const Workspace& in,
                             const std::stop_token& stop);
Result<OpenedStream> perform(const request::OpenWatch& request, const Workspace& in,
                             const std::stop_token& stop);
Result<OpenedStream> perform(const request::OpenPort& request, const Workspace& in,
                             const std::stop_token& stop);
Result<std::string> perform(const request::GetPortUrl& request, const Workspace& in,
                            const std::stop_token& stop);
Result<ScreenSize> perform(const request::GetScreenSize& request, const Workspace& in,
                           const std::stop_token& stop);
Result<Screenshot> perform(const request::TakeScreenshot& request, const Workspace& in,
                           const std::stop_token& stop);
Result<void> perform(const request::SendInput& request, const Workspace& in,
                     const std::stop_token& stop);

}  // namespace hutch
