#include <utf8proc.h>

#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <hutch/embed/tools/lookalike.hpp>
#include <hutch/messages/utf8.hpp>
#include <hutch/platform/text/strings.hpp>

namespace hutch::tools {
namespace {

constexpr std::size_t max_suggestions = 3;
constexpr std::size_t max_names_in_path = 64;

/// The same text for all names that differ only in case, accents, invisible characters, spaces at
/// their ends, or the form of a space, dash, quote or letter.
std::string appearance_of(std::string_view name) {
  constexpr auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE | UTF8PROC_LUMP |
      UTF8PROC_STRIPMARK | UTF8PROC_STRIPCC);
  const auto valid = to_utf8(name);
  utf8proc_uint8_t* mapped = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(valid.data()),
                                 std::ssize(valid), &mapped, options);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner{mapped, &std::free};
  std::string plain{size < 0 ? valid : reinterpret_cast<const char*>(mapped)};
  // The library knows the single curly quotes, and not the double ones.
  for (const std::string_view quote : {"\u201c", "\u201d"}) {
    for (auto at = plain.find(quote); at != std::string::npos; at = plain.find(quote, at)) {
      plain.replace(at, quote.size(), "\"");
    }
  }
  return std::string{trim(plain)};
}

/// The entries of a directory, which is empty or ends in a slash, that have this name or else look
/// like it. Each is added to `found` as a path.
Task<> add_lookalikes(Files files, std::string directory, std::string name,
                      std::vector<std::string>& found) {
  auto asking = files.stat_async(directory + name);
  if (const auto exact = co_await std::move(asking)) {
    found.push_back(directory + name);
    co_return;
  }
  auto listing = files.list_async(directory.empty() ? "." : directory);
  const auto entries = co_await std::move(listing);
  if (!entries) {
    co_return;
  }
  const auto wanted = appearance_of(name);
  for (const auto& entry : *entries) {
    const auto real = entry.path.substr(entry.path.rfind('/') + 1);
    if (found.size() < max_suggestions && appearance_of(real) == wanted) {
      found.push_back(directory + real);
    }
  }
}

}  // namespace

Task<Error> with_lookalikes(Files files, std::string path, Error error) {
  const auto names = split_fields(path, "/");
  std::vector<std::string> found(names.size() > max_names_in_path ? 0 : 1);
  for (std::size_t index = 0; index < names.size(); ++index) {
    const auto directories = std::exchange(found, {});
    for (const auto& directory : directories) {
      auto adding =
          add_lookalikes(files, directory + (index > 0 || path.starts_with('/') ? "/" : ""),
                         std::string{names[index]}, found);
      co_await adding;
    }
  }
  // The escapes show what the eye cannot, and a model can copy them into its next call.
  std::vector<std::string> suggestions;
  for (const auto& real : found) {
    const auto plain = to_utf8(real);
    const auto escaped = nlohmann::json(plain).dump(-1, ' ', true);
    if (split_fields(real, "/") != names) {
      suggestions.push_back(
          fmt::format("'{}' (in JSON {}{})", plain, escaped,
                      plain == real ? "" : "; it is not UTF-8, so use a command"));
    }
  }
  if (!suggestions.empty()) {
    error.message += fmt::format(". Did you mean {}?", fmt::join(suggestions, " or "));
  }
  co_return error;
}

}  // namespace hutch::tools
