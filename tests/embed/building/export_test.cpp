#include <algorithm>

#include "workshop.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;

TEST_CASE_METHOD(Workshop, "a checkpoint of a built template starts where that is imported",
                 "[owners]") {
  const TemplateInfo built =
      must(build("FROM base\nRUN rm /bin/yes; echo one > /file\nRUN true\nRUN true\nUSER "
                 "app\nWORKDIR /w\nENV A=1"));
  const Sandbox box = open();
  must(box.files().write("kept", "kept\n"));
  must(box.snapshot("saved"));
  must(runtime.checkpoints().export_to("saved", top / "checkpoint"));
  must(build("FROM base"));
  must(templates.export_to("built", top / "file", {.version = built.version.substr(0, 12)}));
  CHECK(error_of(templates.export_to("built", top / "no", {.version = "z"})).code ==
        Errc::not_found);

  Workshop other;
  must(other.runtime.checkpoints().import_from(top / "checkpoint", "saved"));
  const auto seed = [&] {
    return other.runtime.sandbox("s", {.template_name = "built", .checkpoint = "saved"});
  };
  CHECK_THAT(error_of(seed()).message,
             Contains("hutch template export") && !Contains(other.top.path()));
  CHECK_THAT(error_of(other.templates.import_from(top / "file", "built", {.user = "root"})).message,
             Contains("cannot change"));
  CHECK(must(other.templates.import_from(top / "file", "built")).version == built.version);
  CHECK(must(must(seed()).exec({.shell = "cat kept /file; stat -c %U .; echo $A; ls /bin/yes"}))
            .out == "kept\none\napp\n1\n");

  must(other.templates.export_to("built", top / "again"));
  const TemplateInfo again = must(other.templates.import_from(top / "again", "renamed"));
  CHECK(again.version == built.version);
  CHECK_THAT(again.notice, Contains("exported as 'built'"));
}

TEST_CASE_METHOD(Workshop, "a changed export replaces no layer and no stored version") {
  const TemplateInfo honest = must(build("FROM base\nRUN echo honest > /file"));
  must(templates.export_to("built", top / "honest"));
  must(build("FROM base\nRUN echo forged > /file", {}, "other"));
  must(templates.export_to("other", top / "other"));
  host_shell(top.path(), R"(mkdir parts; tar --zstd -C parts -xf other
      tar --zstd -C parts -xf honest ./hutch-template; tar -C parts -cf forged .
      rm parts/layer-1; tar -C parts -cf partial .)");
  must(templates.import_from(top / "forged", "built", {.replace = true}));
  CHECK(output("cat /file") == "honest\n");

  const Templates elsewhere{top / "elsewhere"};
  CHECK_THAT(error_of(elsewhere.import_from(top / "partial", "t")).message, Contains("layer-1"));
  CHECK(error_of(elsewhere.import_from(top / "forged", "t", {.max_bytes = 1024})).code ==
        Errc::resource_exhausted);
  const TemplateInfo forged = must(elsewhere.import_from(top / "forged", "t"));
  for (const auto& layer : forged.layers) {
    CHECK(std::ranges::none_of(
        honest.layers, [&](const auto& own) { return own.filename() == layer.filename(); }));
  }
}

}  // namespace
}  // namespace hutch::test
