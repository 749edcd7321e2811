#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <hutch/messages/error.hpp>
#include <hutch/messages/files.hpp>
#include <hutch/providers/parts/file_service/server/wire.hpp>

namespace hutch {

/// "Cannot read 'PATH': why", with the code that fits.
Failure file_failure(const file_server::Request& request, file_server::Fault fault);

/// What an operation's outcome means to its caller.
template <class T>
Result<T> answer_to(const file_server::Request& request, file_server::Outcome<T> outcome) {
  return std::move(outcome).map_error(
      [&](file_server::Fault fault) { return file_failure(request, fault).value(); });
}

/// Entries relative to `directory` as a listing: absolute and sorted.
std::vector<FileInfo> listing_of(std::string_view directory, std::vector<FileInfo> entries);

}  // namespace hutch
