#include <fcntl.h>

#include <algorithm>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/archive/draft_file.hpp>
#include <hutch/storage/archive/tar_writer.hpp>
#include <hutch/storage/every_owner.hpp>
#include <hutch/storage/templates/essentials.hpp>
#include <hutch/storage/templates/layer_transfer.hpp>
#include <hutch/storage/templates/layered_root.hpp>
#include <hutch/storage/templates/template_export.hpp>

namespace hutch::storage {
namespace {

namespace fs = std::filesystem;

constexpr const char* exported_manifest_name = "hutch-template";
constexpr std::uintmax_t max_exported_manifest_bytes = std::uintmax_t{4} << 20;

std::string exported_layer_name(std::size_t index) {
  return fmt::format("layer-{}", index);
}

Result<std::string> whole_version(const fs::path& directory, const std::string& name,
                                  const std::string& beginning) {
  HUTCH_LET(stored, list_templates(directory, /*old_versions=*/true));
  std::erase_if(stored, [&](const TemplateInfo& info) {
    return info.name != name || !info.version.starts_with(beginning);
  });
  if (stored.size() != 1) {
    return fail(
        stored.empty() ? Errc::not_found : Errc::invalid_argument,
        "The template '{}' has {} version that begins with {}; see `hutch template ls --all`", name,
        stored.empty() ? "no" : "more than one", beginning);
  }
  return stored.front().version;
}

Result<void> pack_parts(TemplateInfo info, const fs::path& folder, const Watch& watch) {
  for (std::size_t index = 0; index < info.layers.size(); ++index) {
    HUTCH_TRY(watch.report(0, 0));
    const fs::path part = folder / exported_layer_name(index);
    const Fd file{::open(part.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)};
    if (!file) {
      return path_failure("write", part);
    }
    HUTCH_TRY(pack_layer(info, layer_id(info.layers[index]), file.get(), watch.stop));
  }
  // A path of this machine is nobody else's business.
  info.source.clear();
  return write_small_file(folder / exported_manifest_name, TemplateLayout::encode({.info = info}),
                          false);
}

Result<fs::path> find_part(const fs::path& folder, const std::string& name) {
  if (auto file = LayeredRoot{{folder}}.find_file(name)) {
    return *file;
  }
  return fail(Errc::invalid_argument, "It lacks its file '{}'", name);
}

Result<TemplateInfo> read_exported_manifest(const TemplateChange& change, const fs::path& folder) {
  HUTCH_LET(file, find_part(folder, exported_manifest_name));
  if (std::error_code error; fs::file_size(file, error) > max_exported_manifest_bytes) {
    return fail(Errc::invalid_argument, "Its manifest is too large");
  }
  HUTCH_LET(bytes, read_small_file(file));
  HUTCH_LET(manifest, change.layout().decode(bytes, exported_manifest_name));
  HUTCH_LET(info, place_template(change, std::move(manifest.info)));
  HUTCH_TRY(validate(info.start));
  const TemplateUser& user = info.user;
  if ((info.has_owners && std::max(user.uid, user.gid) > max_sandbox_id) ||
      !info.working_directory.starts_with('/') ||
      (user.name + user.home + info.working_directory).find('\0') != std::string::npos) {
    return fail(Errc::invalid_argument, "Its manifest has a malformed user or directory");
  }
  return info;
}

Result<void> store_exported_layers(const TemplateChange& change, const fs::path& folder,
                                   const ImportOptions& options, TemplateInfo& info) {
  SizeLimit limit{options.max_bytes};
  std::vector<fs::path> layers;
  for (std::size_t index = 0; index < info.layers.size(); ++index) {
    const auto title = fmt::format("Unpacking layer {} of {}", index + 1, info.layers.size());
    HUTCH_LET(file, find_part(folder, exported_layer_name(index)));
    HUTCH_LET(bytes, open_source(file, {.activity = title,
                                        .on_progress = options.on_progress,
                                        .stop = options.stop}));
    HUTCH_LET(layer, unpack_layer_apart(change, info, std::move(bytes), limit, options.stop));
    push_layer(layers, layer);
  }
  info.layers = std::move(layers);
  // A sandbox relies on these, for instance on /proc being a directory. What only subordinate
  // ids call for is not asked for, since the exporter may have had none.
  const HostIds one_id{.own = change.ids().own};
  HUTCH_LET(draft, change.layers().draft());
  HUTCH_LET(lacks_essentials, write_essentials(info, one_id, false, draft->path()));
  if (lacks_essentials) {
    return fail(Errc::invalid_argument, "It lacks files that Hutch gives to every template");
  }
  return {};
}

}  // namespace

Result<void> export_template(const fs::path& directory, const std::string& name,
                             const std::string& version, const fs::path& file, const Watch& watch) {
  HUTCH_LET(wanted, version.empty() ? version : whole_version(directory, name, version));
  HUTCH_LET(held, hold_template(directory, name, wanted));
  DraftFile draft{file};
  HUTCH_LET(fd, draft.open());
  HUTCH_LET(change, TemplateChange::begin(directory));
  HUTCH_LET(parts, change->layers().draft());
  HUTCH_TRY(pack_parts(*held, parts->path(), watch));
  TarWriter writer{fd};
  HUTCH_TRY(pack_tree(writer, parts->path(), {.folder = "."}, watch));
  HUTCH_TRY(writer.finish());
  return draft.publish();
}

bool is_exported_template(const fs::path& folder) {
  return find_part(folder, exported_manifest_name) && find_part(folder, exported_layer_name(0));
}

Result<TemplateInfo> restore_template(const TemplateChange& change, const std::string& name,
                                      const std::string& source, const fs::path& folder,
                                      const ImportOptions& options) {
  if (!options.env.empty() || !options.working_directory.empty() || !options.user.empty() ||
      options.set_up || !options.start.empty()) {
    return fail(Errc::invalid_argument,
                "It is an exported template, whose settings cannot change. Import it as it is, and "
                "build another FROM it");
  }
  HUTCH_LET(info, as_every_owner([&] { return read_exported_manifest(change, folder); }));
  const std::string exported_name = std::exchange(info.name, name);
  info.source = source;
  if (const auto stored = hold_template(change.layout().root(), name, info.version)) {
    info = **stored;
  } else {
    HUTCH_TRY(as_every_owner([&] { return store_exported_layers(change, folder, options, info); }));
  }
  if (exported_name != name) {
    info.notice =
        fmt::format("It was exported as {}, and its checkpoints start only under that name",
                    quoted_path(exported_name));
  }
  return change.publish(std::move(info),
                        {.replace = options.replace, .keeps_version = true, .stop = options.stop});
}

}  // namespace hutch::storage
