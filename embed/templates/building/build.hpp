#pragma once

#include <string>

#include <hutch/embed/templates/building/builder.hpp>

// What the builds of a Dockerfile and of a step list share.

namespace hutch::building {

/// Waits while another build of the same `identity` is under way, in any thread or process, and
/// keeps the others waiting while the result lives. They then find every step in the cache.
Result<storage::FileLock> take_build_turn(const storage::TemplateChange& change,
                                          const std::string& identity, const BuildOptions& options);

/// Runs a recipe and describes the template that it makes, which is not published yet.
Result<TemplateInfo> run_recipe(const storage::TemplateChange& change, const std::string& name,
                                const std::string& source, const BuildInputs& inputs,
                                const BuildOptions& options);

/// Whether a template stands for a base that is written as its name.
bool serves_as_base(const TemplateInfo& info);

/// The template that holds an image. It is pulled if need be.
Result<TemplateInfo> pull_base(const std::filesystem::path& directory, const std::string& image,
                               const BuildOptions& options);

}  // namespace hutch::building
