#include <unistd.h>

#include <nlohmann/json.hpp>

#include <hutch/embed/volumes/volume.hpp>
#include <hutch/frontends/cli/output.hpp>
#include <hutch/frontends/cli/subcommand.hpp>
#include <hutch/frontends/json/write.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/messages/timestamp.hpp>
#include <hutch/messages/units.hpp>
#include <hutch/platform/posix/fd.hpp>

namespace hutch::cli {
namespace {

Result<int> show_volume_result(const Arguments& arguments, const Json& json) {
  if (arguments.json()) {
    HUTCH_TRY(print_line(json_text(json)));
  }
  return 0;
}

Result<int> create_volume(const Arguments& arguments) {
  HUTCH_LET(volume, Volume::create(arguments.text("NAME")));
  return show_volume_result(arguments, volume.info());
}

Result<int> list_volume_files(const Arguments& arguments) {
  HUTCH_LET(volume, Volume::open(arguments.text("NAME")));
  HUTCH_LET(entries, volume.list(arguments.has("PATH") ? arguments.text("PATH") : "/"));
  if (arguments.json()) {
    return show_volume_result(arguments, entries);
  }
  std::vector<std::vector<std::string>> rows{{"PATH", "TYPE", "SIZE", "MODIFIED"}};
  for (const VolumeEntry& entry : entries) {
    rows.push_back({printable(entry.path), std::string{to_string(entry.type)},
                    format_size(entry.size), format_time(entry.modified_at)});
  }
  return print_table(rows).map([] { return 0; });
}

Result<int> list_volumes(const Arguments& arguments) {
  if (arguments.has("NAME")) {
    return list_volume_files(arguments);
  }
  HUTCH_LET(volumes, Volume::all());
  if (arguments.json()) {
    return show_volume_result(arguments, volumes);
  }
  std::vector<std::vector<std::string>> rows{{"NAME", "CREATED"}};
  for (const VolumeInfo& volume : volumes) {
    rows.push_back({volume.name, format_time(volume.created_at)});
  }
  return print_table(rows).map([] { return 0; });
}

Result<int> read_volume_file(const Arguments& arguments) {
  HUTCH_LET(volume, Volume::open(arguments.text("NAME")));
  HUTCH_LET(next, volume.open_read(arguments.text("PATH")));
  while (true) {
    HUTCH_LET(piece, next());
    if (piece.empty()) {
      return 0;
    }
    HUTCH_TRY(print(piece));
  }
}

Result<int> write_volume_file(const Arguments& arguments) {
  HUTCH_LET(volume, Volume::open(arguments.text("NAME")));
  HUTCH_LET(writer, volume.open_write(arguments.text("PATH")));
  std::string piece(std::size_t{1} << 16, '\0');
  while (const auto size =
             retry_interrupted([&] { return ::read(STDIN_FILENO, piece.data(), piece.size()); })) {
    if (size < 0) {
      return system_failure(errno, "Cannot read stdin");
    }
    HUTCH_TRY(writer->write({piece.data(), static_cast<std::size_t>(size)}));
  }
  HUTCH_LET(entry, writer->finish());
  return show_volume_result(arguments, entry);
}

Result<int> remove_volume(const Arguments& arguments) {
  HUTCH_LET(volume, Volume::open(arguments.text("NAME")));
  HUTCH_TRY(volume.destroy());
  return show_volume_result(arguments, Json{{"removed", volume.info().name}});
}

std::vector<Subcommand> volume_commands() {
  const Positional name{"NAME", "The volume's name"};
  const Positional path{"PATH", "A file, from the top of the volume"};
  return {
      {.name = "volume create",
       .summary = "Make a directory that outlives sandboxes, and that they can share",
       .details = "Volumes are kept in $HUTCH_VOLUME_DIR, or else in ~/.local/share/hutch/volumes.",
       .examples = {{"hutch volume create cache", "Make the volume 'cache'"},
                    {"hutch run --volume cache:/cache -- touch /cache/file", "Use it"}},
       .positionals = {name},
       .run = create_volume},
      {.name = "volume ls",
       .summary = "List the volumes, or a directory of one",
       .examples = {{"hutch volume ls cache", "List the top of the volume 'cache'"}},
       .positionals = {{"NAME", "A volume whose files to list", /*required=*/false},
                       {"PATH", "A directory in it", /*required=*/false}},
       .run = list_volumes},
      {.name = "volume read",
       .summary = "Copy a file of a volume to stdout",
       .examples = {{"hutch volume read data report.csv", "Show a file"}},
       .positionals = {name, path},
       .run = read_volume_file},
      {.name = "volume write",
       .summary = "Copy stdin to a file of a volume",
       .details = "The file is replaced atomically, and missing parents are made.",
       .examples = {{"hutch volume write data in/sales.csv <sales.csv", "Store a file"}},
       .positionals = {name, path},
       .run = write_volume_file},
      {.name = "volume rm",
       .summary = "Delete a volume with its files",
       .details = "One that a running or paused sandbox mounts is refused.",
       .examples = {{"hutch volume rm cache", "Delete the volume 'cache'"}},
       .positionals = {name},
       .run = remove_volume},
  };
}

const Registration volume_registration{volume_commands};

}  // namespace
}  // namespace hutch::cli
