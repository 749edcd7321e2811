#pragma once

#include <stop_token>

#include <hutch/messages/error.hpp>
#include <hutch/messages/search.hpp>
#include <hutch/providers/file_system.hpp>

// Searches any provider's files. The provider walks the tree and sifts out the files that cannot
// match. The regular expression runs here, which keeps its library out of every sandbox's guest.
namespace hutch::search {

/// These block, and take a query whose path is absolute.
Result<FoundFiles> find(FileSystem& files, const FileQuery& query, const std::stop_token& stop);
Result<FoundText> grep(FileSystem& files, const TextQuery& query, const std::stop_token& stop);

}  // namespace hutch::search
