#include <algorithm>

#include <fmt/format.h>

#include <hutch/embed/templates/building/step_list.hpp>
#include <hutch/embed/templates/building/step_scripts.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/platform/text/strings.hpp>
#include <hutch/storage/path_text.hpp>

namespace hutch::building {
namespace {

/// What the SDKs send as the check of a Dockerfile's CMD, whatever that is.
constexpr std::string_view placeholder_check = "sleep 20";

constexpr std::size_t max_step_arguments = 1000;
constexpr std::size_t shown_step_bytes = 1024;

constexpr Duration listed_ready_timeout = std::chrono::minutes{4};

bool is_copy(const ListedStep& step) {
  return step.type == "COPY" || step.type == "ADD";
}

std::string argument(const ListedStep& step, std::size_t index) {
  return index < step.args.size() ? step.args[index] : "";
}

/// The word in which only variables have a meaning.
Word word_of(std::string_view text) {
  Word word;
  for (const char letter : text) {
    word += letter == '\\' || letter == '"' || letter == '\'' ? std::string{'\\', letter}
                                                              : std::string{letter};
  }
  return word;
}

/// The client has applied the patterns already, so all is taken that lies before the first.
std::string without_patterns(const std::string& source) {
  std::string path = ".";
  for (const std::string& name : storage::path_names(source)) {
    if (name.find_first_of("*?[{") != std::string::npos) {
      break;
    }
    path += '/' + name;
  }
  return path;
}

Run script(std::string_view text, std::string user,
           const std::vector<std::string>& arguments = {}) {
  Run run{.argv = {"/bin/sh", "-c", std::string{text}, "sh"}, .user = std::move(user)};
  run.argv.insert(run.argv.end(), arguments.begin(), arguments.end());
  return run;
}

std::vector<Action> actions_of(const ListedStep& step, const ListSurroundings& around) {
  const Word first = word_of(step.args.front());
  if (step.type == "RUN") {
    return {script(scripts::login_shell, argument(step, 1), {step.args.front()})};
  }
  if (step.type == "WORKDIR") {
    return {SetWorkdir{first}};
  }
  if (step.type == "USER" && (first == "root" || first == "user")) {
    return {SetUser{first}};
  }
  if (step.type == "USER") {
    Run add = script(scripts::add_account, "root");
    add.more_arguments = {first};
    return {add, SetUser{first}};
  }
  if (is_copy(step)) {
    return {Copy{.destination = word_of(step.args[1]),
                 .owner = word_of(argument(step, 2)),
                 .mode = word_of(argument(step, 3)),
                 .upload = UploadedSource{.tree = around.uploads.at(step.upload),
                                          .path = without_patterns(step.args[0])}}};
  }
  // Each variable sees those before it, as the lines of a Dockerfile that it may have come from.
  std::vector<Action> actions;
  for (std::size_t index = 0; index < step.args.size(); index += 2) {
    actions.emplace_back(SetEnv{{{word_of(step.args[index]), word_of(step.args[index + 1])}}});
  }
  return actions;
}

std::string text_of(const ListedStep& step) {
  std::string text = fmt::format("{} {}", step.type, fmt::join(step.args, " "));
  if (step.type == "RUN" && !argument(step, 1).empty()) {
    text = fmt::format("RUN as {}: {}", step.args[1], step.args[0]);
  }
  return std::string{trim_end(text).substr(0, shown_step_bytes)};
}

Result<void> check_step(const ListedStep& step) {
  const std::size_t count = step.args.size();
  if (count > max_step_arguments) {
    return fail(Errc::invalid_argument, "it has more than {} arguments", max_step_arguments);
  }
  if (is_copy(step)) {
    if (count < 2 || step.upload.empty()) {
      return fail(Errc::invalid_argument, "it needs a source, a destination and `filesHash`");
    }
  } else if (step.type == "ENV") {
    if (count == 0 || count % 2 != 0) {
      return fail(Errc::invalid_argument, "it needs pairs of a name and a value");
    }
  } else if (step.type != "RUN" && step.type != "WORKDIR" && step.type != "USER") {
    return fail(Errc::invalid_argument, "the types are RUN, ENV, WORKDIR, USER and COPY");
  } else if (count == 0) {
    return fail(Errc::invalid_argument, "it needs an argument");
  }
  if (std::ranges::any_of(step.args,
                          [](const auto& text) { return text.find('\0') != text.npos; })) {
    return fail(Errc::invalid_argument, "an argument holds NUL");
  }
  return {};
}

std::string in_login_shell(const std::string& text) {
  return fmt::format("set -- {}\n{}", shell_quoted(text), scripts::login_shell);
}

}  // namespace

Result<void> check_list(const StepList& list) {
  if (list.image.empty() == list.from_template.empty()) {
    return fail(Errc::invalid_argument, "A build starts from either an image or a template");
  }
  if (list.steps.size() > max_listed_steps) {
    return fail(Errc::invalid_argument, "A build has at most {} steps", max_listed_steps);
  }
  for (std::size_t index = 0; index < list.steps.size(); ++index) {
    if (const auto checked = check_step(list.steps[index]); !checked) {
      return fail(Errc::invalid_argument, "Step {} is malformed: {}", index + 1,
                  checked.error().message);
    }
  }
  return validate(start_command_of(list));
}

Recipe recipe_of(const StepList& list, const ListSurroundings& around) {
  Recipe recipe{.works_at_home = true};
  const auto add_own = [&](Action action, std::size_t line, const std::string& text) {
    recipe.steps.push_back(
        {.action = std::move(action), .line = line, .text = text, .label = text});
  };
  add_own(From{.base = "base", .keeps_settings = around.continues_base}, 0,
          "FROM " + list.image + list.from_template);
  if (!around.continues_base) {
    add_own(script(scripts::install_tools, "root", around.allow), 0, "Installing bash and sudo");
    add_own(script(scripts::add_account, "root", {"user"}), 0, "Adding the account 'user'");
    add_own(script(scripts::allow_sudo, "root"), 0, "Giving 'user' sudo");
    add_own(SetUser{"user"}, 0, "USER user");
  }
  std::size_t number = 0;
  for (const ListedStep& step : list.steps) {
    ++number;
    const std::string text = text_of(step);
    for (Action& action : actions_of(step, around)) {
      recipe.steps.push_back({.action = std::move(action),
                              .line = number,
                              .text = text,
                              .label = label_for(fmt::format("Step {}", number), text),
                              .forced = step.forced});
    }
  }
  add_own(script(scripts::open_places, "root"), number + 1, "Opening /workspace and /usr/local");
  return recipe;
}

// E2B saves a started sandbox's memory, so its users' waits cost them nothing at each create. A
// wait that nobody chose is therefore replaced by one that ends as soon as it can.
StartCommand start_command_of(const StepList& list) {
  if (list.start.empty() && list.ready.empty()) {
    return {};
  }
  const bool has_check = !list.ready.empty() && list.ready != placeholder_check;
  return {.command = list.start.empty() ? "" : in_login_shell(list.start),
          .ready = has_check ? in_login_shell(list.ready) : std::string{scripts::wait_until_quiet},
          .ready_timeout = listed_ready_timeout};
}

}  // namespace hutch::building
