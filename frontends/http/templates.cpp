#include <hutch/frontends/http/templates.hpp>
#include <hutch/messages/fail.hpp>

namespace hutch::http {

Task<Result<std::shared_ptr<const TemplateInfo>>> find_template(std::string name) {
  auto lookup = off_loop<Result<std::shared_ptr<const TemplateInfo>>>(
      [name] { return guarded("Looking up a template", [&] { return hold_template({}, name); }); });
  co_return co_await std::move(lookup);
}

}  // namespace hutch::http
