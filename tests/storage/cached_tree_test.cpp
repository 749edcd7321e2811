#include <sys/stat.h>

#include <hutch/messages/fail.hpp>
#include <hutch/storage/cached_tree.hpp>
#include <support/checks.hpp>
#include <support/temporary_directory.hpp>

namespace hutch::test {
namespace {

struct TreeCache {
  /// Holds a tree whose file has `text` if this call builds it.
  storage::CachedTree hold(
      const std::string& version, const std::string& text,
      const std::function<void()>& meanwhile = [] {}) const {
    return must(storage::hold_cached_tree(cache, version, [&](const std::filesystem::path& tree) {
      home.write(tree / "file", text);
      meanwhile();
      return Result<void>{};
    }));
  }

  std::string text_of(const storage::CachedTree& tree) const {
    return home.read(tree.path / "file");
  }

  std::vector<std::string> versions() const { return must(storage::list_directory(cache)); }

  const TemporaryDirectory home;
  const std::filesystem::path cache = home / "cache/trees";
};

}  // namespace

TEST_CASE_METHOD(TreeCache, "a cached tree is built once for each version, in a private place") {
  CHECK(text_of(hold("a", "first")) == "first");
  CHECK(text_of(hold("a", "second")) == "first");
  CHECK(text_of(hold("b", "third")) == "third");
  CHECK(std::filesystem::status(cache).permissions() == std::filesystem::perms::owner_all);
}

TEST_CASE_METHOD(TreeCache, "a new version removes old ones and crashed builds, unless held") {
  const auto held = hold("held", "kept");
  hold("dropped", "");
  home.write(cache / "draft-crashed/tree/file", "");
  hold("new", "");
  CHECK_THAT(versions(), Catch::UnorderedEquals(std::vector<std::string>{"held", "new"}));
  CHECK(text_of(held) == "kept");
}

TEST_CASE_METHOD(TreeCache, "two builders of one version end with the same tree") {
  const auto slower =
      hold("a", "slower", [&] { CHECK(text_of(hold("a", "quicker")) == "quicker"); });
  CHECK(text_of(slower) == "quicker");
  CHECK(versions() == std::vector<std::string>{"a"});
}

TEST_CASE_METHOD(TreeCache, "a build under way survives another version's clearing") {
  CHECK(text_of(hold("a", "whole", [&] { hold("b", ""); })) == "whole");
}

TEST_CASE_METHOD(TreeCache, "a build that fails caches nothing") {
  const auto failing = [&](const std::filesystem::path& tree) -> Result<void> {
    home.write(tree / "file", "half");
    return fail(Errc::resource_exhausted, "Full");
  };
  CHECK(error_of(storage::hold_cached_tree(cache, "a", failing)).message == "Full");
  CHECK(versions().empty());
}

TEST_CASE_METHOD(TreeCache, "root makes no cache in another user's home") {
  if (::chown(home.path().c_str(), 65532, 65532) != 0) {
    WARN("Only root can give a directory away");
    return;
  }
  CHECK(error_of(storage::hold_cached_tree(cache, "a", {})).code == Errc::permission_denied);
  CHECK(std::filesystem::is_empty(home.path()));
}

}  // namespace hutch::test
