#include <unistd.h>

#include <nlohmann/json.hpp>

#include <hutch/embed/profiles/profiles.hpp>
#include <hutch/embed/templates/templates.hpp>
#include <hutch/frontends/cli/commands/template.hpp>
#include <hutch/frontends/cli/interrupts.hpp>
#include <hutch/frontends/cli/output.hpp>
#include <hutch/frontends/cli/subcommand.hpp>
#include <hutch/frontends/json/write.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/timestamp.hpp>
#include <hutch/messages/units.hpp>

namespace hutch::cli {
namespace {

constexpr std::size_t shown_version_size = 12;

Json json_of(const TemplateInfo& info) {
  return {{"name", info.name},
          {"version", info.version},
          {"current", info.current},
          {"source", info.source},
          {"created_at", format_time(info.created_at)},
          {"size", info.size},
          {"layers", info.layers.size()},
          {"env", info.env},
          {"working_directory", info.working_directory},
          {"user", info.user.name},
          {"start", info.start.command},
          {"ready", info.start.ready},
          {"has_owners", info.has_owners}};
}

Result<TemplateSetup> setup_from(const Arguments& arguments) {
  if (!arguments.has("--setup") && (arguments.has("--allow") || arguments.has("--mount"))) {
    return fail(Errc::invalid_argument,
                "--allow and --mount apply to --setup commands only, and there is none");
  }
  HUTCH_LET(profiles, step_profiles_from(arguments));
  const auto profile = profiles.default_profile();
  return TemplateSetup{.commands = arguments.all("--setup"),
                       .allow = profile->allow,
                       .upstream_proxy = profile->upstream_proxy,
                       .mounts = profile->mounts};
}

Result<TemplateInfo> import_as_asked(const Arguments& arguments) {
  HUTCH_LET(env, arguments.pairs("--env"));
  HUTCH_LET(max_bytes, arguments.size("--max-size"));
  HUTCH_LET(setup, setup_from(arguments));
  HUTCH_LET(start, start_command_from(arguments));
  const Interrupts interrupts;
  ProgressLine progress;
  setup.on_output = [&](std::string_view bytes) {
    progress.clear();
    write_fully(STDERR_FILENO, bytes);
  };
  const std::string source = arguments.text("SOURCE");
  return Templates{}.import_from(source == "-" ? "/dev/stdin" : source, arguments.text("NAME"),
                                 {.env = env,
                                  .working_directory = arguments.text("--cwd"),
                                  .user = arguments.text("--user"),
                                  .setup = setup,
                                  .start = start,
                                  .on_progress = progress.callback(),
                                  .stop = interrupts.token(),
                                  .max_bytes = max_bytes.value_or(TemplateOptions{}.max_bytes),
                                  .replace = arguments.has("--replace")});
}

Result<int> import_template(const Arguments& arguments) {
  HUTCH_LET(info, import_as_asked(arguments));
  return print_new_template("Imported", info, arguments);
}

Result<int> export_template(const Arguments& arguments) {
  std::string name = arguments.text("NAME");
  std::string version;
  // A name may have an @ of its own, as that of an image with a digest does.
  if (const auto at = name.find_last_not_of("0123456789abcdef");
      at != std::string::npos && name[at] == '@' && !Templates{}.info(name)) {
    version = name.substr(at + 1);
    name.resize(at);
  }
  const std::string file = arguments.text("FILE");
  if (file == "-") {
    return fail(Errc::invalid_argument, "A template cannot be exported to stdout; name a file");
  }
  const Interrupts interrupts;
  ProgressLine progress;
  HUTCH_TRY(Templates{}.export_to(
      name, file,
      {.version = version, .on_progress = progress.callback(), .stop = interrupts.token()}));
  progress.clear();
  if (arguments.json()) {
    HUTCH_TRY(print_line(json_text(Json{{"exported", name}, {"file", file}})));
  }
  return 0;
}

Result<int> list_templates(const Arguments& arguments) {
  HUTCH_LET(templates, Templates{}.list({.old_versions = arguments.has("--all")}));
  Json json = Json::array();
  std::vector<std::vector<std::string>> rows{
      {"NAME", "SIZE", "LAYERS", "USER", "CREATED", "VERSION"}};
  for (const TemplateInfo& info : templates) {
    json.push_back(json_of(info));
    rows.push_back({info.name, format_size(info.size), std::to_string(info.layers.size()),
                    info.user.name, format_time(info.created_at),
                    info.version.substr(0, shown_version_size) + (info.current ? "" : " (old)")});
  }
  HUTCH_TRY(arguments.json() ? print_line(json_text(json)) : print_table(rows));
  return 0;
}

Result<int> remove_template(const Arguments& arguments) {
  const std::string name = arguments.text("NAME");
  HUTCH_TRY(Templates{}.remove(name, {.force = arguments.has("--force")}));
  if (arguments.json()) {
    HUTCH_TRY(print_line(json_text(Json{{"removed", name}})));
  }
  return 0;
}

Result<int> prune_templates(const Arguments& arguments) {
  HUTCH_TRY(Templates{}.prune());
  if (arguments.json()) {
    HUTCH_TRY(print_line(json_text(Json::object())));
  }
  return 0;
}

std::vector<Subcommand> template_commands() {
  return {
      Subcommand{
          .name = "template import",
          .summary = "Make a root file system that sandboxes can share",
          .details = "The source is a directory, a tar file, an exported template, or a 'docker "
                     "save' or OCI archive, "
                     "whose ENV, WORKDIR and USER apply. Set-up commands run once, as the "
                     "template's root, and what they change becomes part of it. Templates are kept "
                     "in $HUTCH_TEMPLATE_DIR, or else in ~/.local/share/hutch/templates.",
          .examples = {{"docker save python:3.12-slim | hutch template import python -",
                        "Import an image"},
                       {"hutch template import tools ./rootfs --setup 'mkdir /data' --cwd /work",
                        "Import a directory and change it"},
                       {"hutch run --template python -- python3 --version", "Use a template"}},
          .positionals = {{"NAME", "The new template's name"},
                          {"SOURCE", "A directory, an archive, or - for an archive on stdin"}},
          .options =
              std::vector<Option>{
                  {"--setup", "SHELL", "Run this once, with /bin/sh -c", /*repeatable=*/true},
                  {"--allow", "HOST[:PORT]", "Let set-up commands reach a host",
                   /*repeatable=*/true},
                  {"--mount", "HOST:GUEST[:ro]", "Show set-up commands a host directory",
                   /*repeatable=*/true},
                  {"--env", "NAME=VALUE", "Set a variable for every command",
                   /*repeatable=*/true, "-e"},
                  {"--cwd", "DIR", "Run commands in this directory, which is made if missing"},
                  {"--user", "USER[:GROUP]", "Run commands as this user of the template"},
                  {"--max-size", "SIZE", "Refuse a source that expands past this; 64G by default"},
                  {"--replace", "", "Take the name over; its sessions keep their version"}} +
              start_command_options(),
          .run = import_template},
      Subcommand{
          .name = "template export",
          .summary = "Write a template to a file",
          .details = "'hutch template import' restores it with the same version, so that "
                     "its checkpoints start there. Give it the same name.",
          .examples = {{"hutch template export app app.tar.zst", "Export the current version"}},
          .positionals = {{"NAME", "The template's name, or NAME@VERSION for an old version"},
                          {"FILE", "The archive to write"}},
          .run = export_template},
      Subcommand{.name = "template ls",
                 .summary = "List the templates",
                 .details = "A layer that several templates share counts towards each one's size.",
                 .examples = {{"hutch template ls --json", "Show their variables and sources too"}},
                 .options = {{"--all", "", "Show the old versions that are still stored too"}},
                 .run = list_templates},
      Subcommand{
          .name = "template rm",
          .summary = "Remove a template",
          .details = "One that a sandbox is using is refused. Layers that other templates share "
                     "stay, and so do the versions that stored sessions and checkpoints need.",
          .examples = {{"hutch template rm python", "Remove the template 'python'"}},
          .positionals = {{"NAME", "The template's name"}},
          .options = {{"--force", "", "Remove those versions too, so that they cannot start"}},
          .run = remove_template},
      Subcommand{.name = "template prune",
                 .summary = "Free the disk of what no template or session needs",
                 .details = "It removes the old versions that no session or checkpoint is bound "
                            "to, and what builds and pulls have cached for no template.",
                 .examples = {{"hutch template prune", "Free the room now"}},
                 .run = prune_templates},
  };
}

const Registration template_registration{template_commands};

}  // namespace

std::vector<Option> start_command_options() {
  return {{"--start", "SHELL", "Run this in the background at each start of a sandbox"},
          {"--ready", "SHELL", "Have each start wait until this exits 0"},
          {"--ready-timeout", "DURATION", "Fail a start that waits longer; 1m by default"}};
}

Result<StartCommand> start_command_from(const Arguments& arguments) {
  HUTCH_LET(timeout, arguments.duration("--ready-timeout"));
  if (timeout && !arguments.has("--ready")) {
    return fail(Errc::invalid_argument, "--ready-timeout applies to --ready, and there is none");
  }
  return StartCommand{.command = arguments.text("--start"),
                      .ready = arguments.text("--ready"),
                      .ready_timeout = timeout.value_or(StartCommand{}.ready_timeout)};
}

Result<Profiles> step_profiles_from(const Arguments& arguments) {
  auto settings = settings_from_environment();
  std::erase_if(settings, [](const auto& setting) {
    return setting.key != "upstream_proxy" && setting.key != "cgroup";
  });
  for (const std::string key : {"allow", "mounts", "memory", "pids", "cpus", "disk"}) {
    const std::string flag = key == "mounts" ? "--mount" : "--" + key;
    for (const std::string& value : arguments.all(flag)) {
      settings.push_back({.key = key, .value = value, .origin = flag});
    }
  }
  Profiles profiles;
  HUTCH_TRY(profiles.override_default(settings));
  return profiles;
}

Result<int> print_new_template(std::string_view verb, const TemplateInfo& info,
                               const Arguments& arguments) {
  Json json = json_of(info);
  json["notice"] = nullptr;
  if (!info.notice.empty()) {
    json["notice"] = info.notice;
    notice(info.notice);
  }
  HUTCH_TRY(print_line(arguments.json() ? json_text(json)
                                        : fmt::format("{} {} ({})", verb, printable(info.name),
                                                      format_size(info.size))));
  return 0;
}

}  // namespace hutch::cli
