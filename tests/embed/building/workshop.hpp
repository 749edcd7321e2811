#pragma once

#include <fstream>
#include <string>
#include <vector>

#include <hutch/embed/templates/templates.hpp>
#include <hutch/hutch.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>
#include <support/images.hpp>

namespace hutch::test {

/// A template `base` of BusyBox, and a build context that becomes the template `built`.
struct Workshop {
  TemporaryDirectory top;
  Templates templates{top / "templates"};
  Runtime runtime{{.sandbox = [this](const SessionContext& session) {
    return local_sandbox(
        {.template_name = session.template_name, .template_directory = top / "templates"});
  }}};
  /// The lines of the last build's cached steps.
  std::vector<std::size_t> cached;

  Workshop() {
    host_shell(top.path(), image_tools + "busybox_root root; mkdir context");
    must(templates.import_from(top / "root", "base"));
  }

  void in_context(const std::string& script) const { host_shell(top / "context", script); }

  Result<TemplateInfo> build(const std::string& dockerfile, BuildOptions options = {},
                             const std::string& name = "built") {
    std::ofstream{top / "context/Dockerfile"} << dockerfile;
    cached.clear();
    options.on_step = [this](const BuildProgress& step) {
      if (step.cached) {
        cached.push_back(step.line);
      }
    };
    return templates.build(top / "context", name, options);
  }

  Sandbox open(const std::string& name = "built") const {
    return must(runtime.sandbox(make_uid(), {.template_name = name}));
  }

  /// What a command prints in a new sandbox.
  std::string output(const std::string& shell) const {
    const Sandbox box = open();
    const auto run = must(box.exec({.shell = shell}));
    INFO(run.err);
    REQUIRE(run.ok());
    must(box.destroy());
    return run.out;
  }
};

}  // namespace hutch::test
