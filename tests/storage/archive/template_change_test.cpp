#include <fcntl.h>

#include <hutch/storage/templates/layer_transfer.hpp>
#include <support/checks.hpp>
#include <support/host_setup.hpp>
#include <support/images.hpp>

namespace hutch::test {
namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using storage::TemplateChange;

struct TwoStores {
  TemporaryDirectory base;

  void shell(const std::string& script) const { host_shell(base.path(), image_tools + script); }

  Result<TemplateInfo> import(const char* store, const char* source,
                              const storage::ImportOptions& options = {.replace = true}) const {
    return storage::import_template(base / store, "name", base / source, options);
  }

  std::unique_ptr<TemplateChange> change(const char* store) const {
    return must(TemplateChange::begin(base / store));
  }
};

TEST_CASE_METHOD(TwoStores, "a version follows the content and the settings, and nothing else") {
  shell(R"(mkdir root; truncate -s 1M root/file; echo end >> root/file
           cp -a --sparse=never root dense; tar --owner=:0 --group=:0 -C root -cf root.tar .)");
  const std::string version = must(import("a", "root")).version;
  CHECK(must(import("b", "dense")).version == version);
  CHECK(must(import("b", "root.tar")).version == version);
  CHECK(must(import("b", "root", {.env = {{"A", "1"}}, .replace = true})).version != version);
  shell(
      "echo x | dd of=dense/file bs=1 seek=70000 conv=notrunc status=none; touch -r root/file "
      "dense/file");
  CHECK(must(import("b", "dense")).version != version);
  shell("mkdir theirs");
  const OrdinaryUser user{base.path()};
  CHECK(must(import("theirs", "root.tar")).version == version);
}

TEST_CASE_METHOD(TwoStores, "a build context is not imported, but a root with a Dockerfile is") {
  shell("mkdir context; echo FROM base > context/Dockerfile");
  CHECK_THAT(error_of(import("a", "context")).message, Contains("hutch template build"));
  shell("busybox_root context");
  must(import("a", "context"));
}

TEST_CASE_METHOD(TwoStores, "a cache entry keeps its layers for its time, or with its template") {
  base.write("root/file", "one");
  const TemplateInfo first = must(import("a", "root"));
  const auto is_cached = [&](const char* key) {
    return storage::find_cache_entry(change("a")->layout(), key).has_value();
  };
  {
    const auto writing = change("a");
    const auto& layout = writing->layout();
    must(storage::write_cache_entry(layout, "timed",
                                    {.layers = first.layers, .keep_for = std::chrono::hours{1}}));
    must(storage::write_cache_entry(layout, "layers", {.layers = first.layers}));
    must(storage::write_cache_entry(layout, "version", {.version = first.version}));
  }
  CHECK((is_cached("layers") && is_cached("version")));
  must(storage::remove_template(base / "a", "name"));
  CHECK((is_cached("timed") && !is_cached("layers") && !is_cached("version")));
  must(storage::prune_templates(base / "a"));
  CHECK_FALSE(is_cached("timed"));
  CHECK_FALSE(fs::exists(first.layers.front()));
}

TEST_CASE_METHOD(TwoStores, "a manifest or a layer from another machine is checked") {
  shell("mkdir root; seq 99999 > root/file");
  const TemplateInfo info = must(import("a", "root"));
  const auto receiving = change("b");
  TemplateInfo forged = info;
  forged.env["A"] = "1";
  CHECK_THAT(error_of(storage::place_template(*receiving, forged)).message, Contains("version"));
  forged.layers.front() = "..";
  forged.version = storage::version_of(forged);
  CHECK_THAT(error_of(storage::place_template(*receiving, forged)).message, Contains("layers"));

  const TemplateInfo placed = must(storage::place_template(*receiving, info));
  const fs::path& layer = placed.layers.front();
  const Fd file{::open((base / "whole").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)};
  must(storage::pack_layer(info, storage::layer_id(layer), file.get(), {}));
  shell(R"(head -c -3 whole > cut; (cat cut; printf abc) > altered
           tar -Pcf escaping --transform 's|^root|layer/../..|' root/file)");
  const auto unpack = [&](const char* archive) {
    return storage::unpack_layer(*receiving, placed, layer,
                                 must(storage::open_source(base / archive, {})), {});
  };
  for (const char* archive : {"cut", "altered", "escaping"}) {
    CAPTURE(archive);
    CHECK_FALSE(unpack(archive));
    CHECK_FALSE(fs::exists(layer));
  }
  must(unpack("whole"));
  CHECK(describe_tree(layer) == describe_tree(info.layers.front()));
}

}  // namespace
}  // namespace hutch::test
