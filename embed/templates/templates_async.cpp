#include <hutch/embed/link.hpp>
#include <hutch/embed/templates/templates.hpp>

namespace hutch {
namespace {

/// What a runtime would lend, if templates belonged to one.
struct Background {
  /// It is never opened, and only runs the callbacks of `Pending::then`.
  std::shared_ptr<detail::RuntimeLink> link = std::make_shared<detail::RuntimeLink>();
  WorkerPool pool{"hutch-template"};

  ~Background() {
    pool.drain();
    link->drain();
  }
};

Background& background() {
  static Background shared;
  return shared;
}

template <class T>
Pending<T> in_background(std::function<Result<T>()> job) {
  const auto outcome = std::make_shared<detail::Outcome<T>>(background().link, detail::Needs{});
  background().pool.post(
      [job = std::move(job), outcome] { outcome->set(guarded("A callback", job)); });
  return Pending<T>{outcome};
}

}  // namespace

Pending<TemplateInfo> Templates::import_from_async(std::filesystem::path source, std::string name,
                                                   TemplateOptions options) const {
  return in_background<TemplateInfo>(
      [self = *this, source = std::move(source), name = std::move(name),
       options = std::move(options)] { return self.import_from(source, name, options); });
}

Pending<std::vector<TemplateInfo>> Templates::list_async() const {
  return in_background<std::vector<TemplateInfo>>([self = *this] { return self.list(); });
}

Pending<TemplateInfo> Templates::info_async(std::string name) const {
  return in_background<TemplateInfo>(
      [self = *this, name = std::move(name)] { return self.info(name); });
}

Pending<void> Templates::remove_async(std::string name) const {
  return in_background<void>([self = *this, name = std::move(name)] { return self.remove(name); });
}

}  // namespace hutch
