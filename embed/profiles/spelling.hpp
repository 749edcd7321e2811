#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hutch::config {

/// A name trimmed and in lower case, which is how profiles and providers are told apart.
std::string fold(std::string_view name);

/// Whether two keys differ only as `on_start`, `On-Start` and `onStart` do.
bool same_word(std::string_view left, std::string_view right);

/// The one of `names` that `word` is most likely a misspelling of. It is empty if none is close.
std::string nearest(std::string_view word, const std::vector<std::string>& names);

std::string join(const std::vector<std::string>& parts);

/// "unknown `what` 'word'", and a question whether `guess` was meant unless that is empty. The text
/// ends with a full stop or a question mark.
std::string unknown_with_guess(std::string_view what, std::string_view word,
                               std::string_view guess);

/// The same with the nearest of `names`, followed by all of them.
std::string unknown(std::string_view what, std::string_view word,
                    const std::vector<std::string>& names);

}  // namespace hutch::config
