#pragma once

#include <string>
#include <vector>

#include <hutch/messages/error.hpp>

namespace hutch::search {

/// A query's globs as patterns of a .gitignore file: one for each choice in `{a,b}`, with `./` as
/// the directory itself and `folder/` as all in that folder. It refuses more than 64 KiB of them.
Result<std::vector<std::string>> expand_globs(const std::vector<std::string>& globs);

}  // namespace hutch::search
