#include <unistd.h>

#include <mutex>
#include <set>
#include <tuple>

#include <hutch/messages/fail.hpp>
#include <hutch/providers/local/bound_template.hpp>
#include <hutch/providers/remote_templates.hpp>
#include <hutch/providers/services.hpp>
#include <hutch/storage/template_binding.hpp>
#include <hutch/storage/template_collector.hpp>

namespace hutch::local {
namespace {

/// The notes that name a temporary state directory. They go with it, or else each run of a program
/// would leave one behind until the templates next change.
class TemporaryNotes {
 public:
  TemporaryNotes() = default;
  TemporaryNotes(const TemporaryNotes&) = delete;
  TemporaryNotes& operator=(const TemporaryNotes&) = delete;

  ~TemporaryNotes() {
    for (const auto& note : notes_) {
      ::unlink(note.c_str());
    }
  }

  void add(const std::filesystem::path& note) {
    const std::scoped_lock lock{mutex_};
    notes_.insert(note);
  }

 private:
  std::mutex mutex_;
  std::set<std::filesystem::path> notes_;
};

Result<void> note_directories(Services& services, const storage::TemplateLayout& layout) {
  HUTCH_LET(note, storage::note_user(layout, services.state().path()));
  if (!services.state().durable()) {
    services.shared<TemporaryNotes>().add(note);
  }
  if (!services.checkpoint_directory().empty()) {
    HUTCH_TRY(storage::note_user(layout, services.checkpoint_directory()));
  }
  return {};
}

}  // namespace

Result<std::shared_ptr<const TemplateInfo>> hold_version(const Step& step,
                                                         const LocalOptions& options,
                                                         const std::string& version) {
  HUTCH_LET(layout, storage::TemplateLayout::at(options.template_directory));
  const auto remote = step.services.shared<RemoteTemplatesSlot>().get();
  HUTCH_LET(held, remote && remote->directory() == layout.root()
                      ? remote->hold(options.template_name, version, step.stop)
                      : hold_template(layout.root(), options.template_name, version));
  HUTCH_TRY(note_directories(step.services, layout));
  return held;
}

void release_version(const Step& step, const LocalOptions& options, const std::string& version) {
  if (version.empty()) {
    return;
  }
  const auto layout = storage::TemplateLayout::at(options.template_directory);
  if (!layout) {
    return;
  }
  if (const auto old = layout->retired_manifests(options.template_name, version);
      old && !old->empty()) {
    step.services.pool().post([layout = *layout] {
      std::ignore = guarded("Removing old templates", [&] {
        return storage::collect_templates(layout, storage::Collection::routine);
      });
    });
  }
}

}  // namespace hutch::local
