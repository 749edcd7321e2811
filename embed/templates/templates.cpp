#include <hutch/embed/templates/background.hpp>
#include <hutch/embed/templates/building/set_up.hpp>
#include <hutch/embed/templates/pull/downloads.hpp>
#include <hutch/embed/templates/pull/pull.hpp>
#include <hutch/embed/templates/templates.hpp>
#include <hutch/messages/fail.hpp>
#include <hutch/storage/templates/template_export.hpp>
#include <hutch/storage/templates/template_store.hpp>

namespace hutch {
namespace {

namespace fs = std::filesystem;
using building::in_background;

}  // namespace

Result<TemplateInfo> Templates::import_from(const fs::path& source, const std::string& name,
                                            const TemplateOptions& options) const {
  const auto set_up = [&](const std::string& base, const fs::path& workspace) -> Result<fs::path> {
    HUTCH_TRY(building::run_set_up(directory_, base, options, workspace));
    return workspace;
  };
  for (const Mount& mount : options.setup.mounts) {
    HUTCH_TRY(validate(mount));
  }
  return storage::import_template(
      directory_, name, source,
      {.env = options.env,
       .working_directory = options.working_directory,
       .user = options.user,
       .set_up = options.setup.commands.empty() ? storage::SetUp{} : set_up,
       .start = options.start,
       .on_progress = options.on_progress,
       .stop = options.stop,
       .max_bytes = options.max_bytes,
       .replace = options.replace});
}

Result<void> Templates::export_to(const std::string& name, const fs::path& file,
                                  const TemplateExportOptions& options) const {
  return guarded("The export", [&] {
    return storage::export_template(
        directory_, name, options.version, file,
        {.activity = "Packing", .on_progress = options.on_progress, .stop = options.stop});
  });
}

Result<std::vector<TemplateInfo>> Templates::list(TemplateListOptions options) const {
  return storage::list_templates(directory_, options.old_versions);
}

Result<TemplateInfo> Templates::pull(const std::string& reference, const std::string& name,
                                     const PullOptions& options) const {
  return pull::pull_template(directory_, reference, name, options);
}

Result<TemplateInfo> Templates::find_or_pull(const std::string& reference,
                                             const PullOptions& options) const {
  return pull::find_or_pull_template(directory_, reference, options);
}

Result<TemplateInfo> Templates::info(const std::string& name) const {
  HUTCH_LET(held, hold_template(directory_, name));
  return *held;
}

Result<void> Templates::remove(const std::string& name, TemplateRemoveOptions options) const {
  HUTCH_TRY(storage::remove_template(directory_, name, options.force));
  HUTCH_LET(downloads, pull::Downloads::at(directory_));
  downloads.sweep(name);
  return {};
}

Result<void> Templates::prune() const {
  return storage::prune_templates(directory_);
}

Pending<TemplateInfo> Templates::import_from_async(std::filesystem::path source, std::string name,
                                                   TemplateOptions options) const {
  return in_background<TemplateInfo>(
      [self = *this, source = std::move(source), name = std::move(name),
       options = std::move(options)] { return self.import_from(source, name, options); });
}

Pending<void> Templates::export_to_async(std::string name, std::filesystem::path file,
                                         TemplateExportOptions options) const {
  return in_background<void>(
      [self = *this, name = std::move(name), file = std::move(file), options = std::move(options)] {
        return self.export_to(name, file, options);
      });
}

Pending<std::vector<TemplateInfo>> Templates::list_async(TemplateListOptions options) const {
  return in_background<std::vector<TemplateInfo>>(
      [self = *this, options] { return self.list(options); });
}

Pending<TemplateInfo> Templates::pull_async(std::string reference, std::string name,
                                            PullOptions options) const {
  return in_background<TemplateInfo>(
      [self = *this, reference = std::move(reference), name = std::move(name),
       options = std::move(options)] { return self.pull(reference, name, options); });
}

Pending<TemplateInfo> Templates::find_or_pull_async(std::string reference,
                                                    PullOptions options) const {
  return in_background<TemplateInfo>(
      [self = *this, reference = std::move(reference), options = std::move(options)] {
        return self.find_or_pull(reference, options);
      });
}

Pending<TemplateInfo> Templates::build_async(std::filesystem::path context, std::string name,
                                             BuildOptions options) const {
  return in_background<TemplateInfo>(
      [self = *this, context = std::move(context), name = std::move(name),
       options = std::move(options)] { return self.build(context, name, options); });
}

Pending<TemplateInfo> Templates::info_async(std::string name) const {
  return in_background<TemplateInfo>(
      [self = *this, name = std::move(name)] { return self.info(name); });
}

Pending<void> Templates::remove_async(std::string name, TemplateRemoveOptions options) const {
  return in_background<void>(
      [self = *this, name = std::move(name), options] { return self.remove(name, options); });
}

Pending<void> Templates::prune_async() const {
  return in_background<void>([self = *this] { return self.prune(); });
}

}  // namespace hutch
