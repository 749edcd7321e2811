#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

namespace hutch::test {

/// Why `value` does not fit a schema of an OpenAPI document, or the empty string. It knows the
/// keywords that Hutch's document uses, and counts a field that is not described as a misfit.
std::string misfit(const nlohmann::json& document, const nlohmann::json& schema,
                   const nlohmann::json& value);

}  // namespace hutch::test
