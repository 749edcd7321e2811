#pragma once

#include <memory>
#include <utility>

#include <hutch/embed/call.hpp>

namespace hutch::detail {

/// The caller's end of a file, a connection or a watch. Destroying it closes the stream.
class OpenStream {
 public:
  OpenStream(TargetPtr target, StreamId id) : target(std::move(target)), id(id) {}
  OpenStream(const OpenStream&) = delete;
  OpenStream& operator=(const OpenStream&) = delete;
  ~OpenStream() { close(); }

  void close() const { notify(*target, request::CloseStream{id}); }

  const TargetPtr target;
  const StreamId id;
};

/// Sends a request that opens a stream, and wraps that in a `Handle`.
template <class Handle, class Request>
Pending<Handle> open_stream(const TargetPtr& target, Request request, const CallOptions& options) {
  return call<Handle>(target, std::move(request), queued_call(options),
                      mapping([target](Opened opened) {
                        return Handle{std::make_shared<OpenStream>(target, opened.stream)};
                      }));
}

}  // namespace hutch::detail
