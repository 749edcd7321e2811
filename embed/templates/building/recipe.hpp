#pragma once

#include <cstddef>
#include <optional>
#include <string>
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
};

/// Has either `argv` or `shell`, which is for the stage's shell.
struct Run {
  std::vector<std::string> argv{};
  std::string shell{};
  /// For this step alone. The stage's if empty.
  std::string user{};
};

/// A file whose content stands in the recipe.
struct InlineFile {
  std::string name{};
  std::string content{};
  bool expands_variables = false;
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
};

struct Recipe {
  /// Only `DeclareArgs` comes before the first `From`.
  std::vector<BuildStep> steps{};
  /// The character that takes the meaning from the next one in a `Word`.
  char escape = '\\';
};

}  // namespace hutch::building
