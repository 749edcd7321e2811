#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

// How a template is built. A `Word` still has its quotes and variables, since their values depend
// on the template that the build starts from. See `expand_word`.

namespace hutch::building {

using Word = std::string;

/// Begins a stage.
struct From {
  /// An earlier stage, a template, an image, or "scratch".
  Word base{};
  /// In lower case.
  std::string stage_name{};
  Word platform{};
  /// Whether the base's user, working directory and start command hold, as its variables do.
  bool keeps_settings = true;
};

/// Has either `argv` or `shell`, which is for the stage's shell.
struct Run {
  std::vector<std::string> argv{};
  std::string shell{};
  /// For this step alone. The stage's if empty.
  std::string user{};
  /// These follow `argv`.
  std::vector<Word> more_arguments{};
};

/// A file whose content stands in the recipe.
struct InlineFile {
  std::string name{};
  std::string content{};
  bool expands_variables = false;
};

/// A file, symlink or directory among files that a client has sent.
struct UploadedSource {
  std::filesystem::path tree{};
  std::string path{};
};

struct Copy {
  std::vector<Word> sources{};
  std::vector<InlineFile> inline_files{};
  Word destination{};
  /// A stage, by name or number, a template or an image. The build context if empty.
  Word from{};
  Word owner{};
  Word mode{};
  /// Whether a source that is a tar archive is unpacked, as by ADD.
  bool unpacks = false;
  /// In place of `sources`. Without an `owner`, the copy belongs to the stage's user.
  std::optional<UploadedSource> upload{};
};

struct SetEnv {
  std::vector<std::pair<Word, Word>> variables{};
};

/// Declares variables that last only for the build, each with its default.
struct DeclareArgs {
  std::vector<std::pair<std::string, std::optional<Word>>> variables{};
};

struct SetWorkdir {
  Word path{};
};

struct SetUser {
  Word user{};
};

struct SetShell {
  std::vector<std::string> argv{};
};

using Action = std::variant<From, Run, Copy, SetEnv, DeclareArgs, SetWorkdir, SetUser, SetShell>;

struct BuildStep {
  Action action{};
  /// Where it begins in its file, from 1, and how it is shown.
  std::size_t line = 0;
  std::string text{};
  /// What an error calls it, unless that is its line.
  std::string label{};
  /// Whether it and all later steps run even if they are cached.
  bool forced = false;
};

/// "`place` (`text`)", with a long text cut short.
std::string label_for(std::string_view place, std::string_view text);

struct Recipe {
  /// Only `DeclareArgs` comes before the first `From`.
  std::vector<BuildStep> steps{};
  /// The character that takes the meaning from the next one in a `Word`.
  char escape = '\\';
  /// Whether steps work in their user's home, and not in `/`, until there is a working directory.
  bool works_at_home = false;
};

}  // namespace hutch::building
