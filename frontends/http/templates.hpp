#pragma once

#include <memory>
#include <string>

#include <hutch/frontends/http/waiting.hpp>
#include <hutch/storage/template.hpp>

namespace hutch::http {

/// Looks up one of this machine's templates, away from the loop.
Task<Result<std::shared_ptr<const TemplateInfo>>> find_template(std::string name);

}  // namespace hutch::http
