#include <unistd.h>

#include <support/checks.hpp>

#include "script.hpp"

namespace hutch::test {
namespace {

using Catch::Contains;

/// Runs `text` beside the repository `app`. `inside` runs shell text in its sandbox, and `denied`
/// prints each of its arguments that succeeds there.
Finished with_repository(const std::string& text) {
  return sh(R"sh(set -e
git() { command git -c user.name=n -c user.email=n@example.org -c safe.directory='*' "$@"; }
inside() { hutch run --project "${project-app}" -- sh -ec "$1"; }
denied() {
  hutch run --project "${project-app}" -- \
    sh -c 'for try; do if (eval "$try"); then echo "$try"; fi; done; echo tried' - "$@"
}
git init -q -b main app; echo one > app/file; git -C app add .; git -C app commit -qm one
)sh" + text);
}

TEST_CASE("a project is writable at its own path, and commits work on both sides") {
  const auto run = with_repository(R"sh(
mv app 'a: b'; ln -s 'a: b' app
[ "$(inside pwd)" = "$(realpath app)" ]
[ "$(project='~/app'; inside pwd)" = "$(realpath app)" ]
inside 'echo two > file; git -c user.name=n -c user.email=n@example.org commit -qam two'
git -C app commit -q --allow-empty -m three; git -C app worktree add -q ../other
git -C app log --format=%s; git -C app status --short; git -C app fsck)sh");
  CHECK(run.status == 0);
  CHECK(run.out == "three\ntwo\none\n");
}

TEST_CASE("new files belong to the project's owner, whoever runs Hutch") {
  const std::string give_away = ::geteuid() == 0 ? "chown -R 4321:4322 app" : ":";
  const auto run = with_repository("rm -r app/.git/hooks; " + give_away + R"sh(
inside 'echo two >> file; mkdir new; touch new/file; git add .'
[ "$(find app -printf '%U:%G\n' | sort -u)" = "$(stat -c %u:%g app)" ]; ls app/new)sh");
  CHECK(run.status == 0);
  CHECK(run.out == "file\n");
}

TEST_CASE("a command cannot change what the host's Git runs") {
  const auto run = with_repository(R"sh(
git init -q lib; git -C lib commit -q --allow-empty -m one
git -C app -c protocol.file.allow=always submodule -q add ../lib lib
git -C app worktree add -q ../other
git -C app config extensions.worktreeConfig true
mkdir app/husky app/scripts; touch app/common.conf app/scripts/check
git -C app config core.hooksPath husky; git -C app config include.path ../common.conf
ln -s ../../scripts/check app/.git/hooks/pre-push
denied 'touch .git/hooks/pre-commit' 'git config core.pager x' 'echo >> .git/config' \
  'mv .git old' 'mv .git/hooks .git/old' 'rm .git/config' 'ln .git/config alias' \
  'echo ../x > .git/commondir' 'rm .git/commondir' 'echo >> .git/config.worktree' \
  'echo >> .git/modules/lib/config' 'echo > .git/worktrees/other/commondir' \
  'touch husky/pre-commit' 'echo >> common.conf' 'echo >> scripts/check' 'mv scripts old' \
  'touch scripts/new')sh");
  CHECK(run.out == "touch scripts/new\ntried\n");
}

TEST_CASE("a command cannot supply the hooks or the configuration that a repository lacks") {
  CHECK(with_repository(R"sh(rm -r app/.git/hooks app/.git/config
denied 'mkdir -p .git/hooks && touch .git/hooks/pre-commit' 'echo >> .git/config' \
  'mkdir -p .git/modules/lib/hooks')sh")
            .out == "tried\n");
}

TEST_CASE("a symlink in place of the hooks makes the repository and its target read-only") {
  const auto run = with_repository(R"sh(mv app/.git/hooks app; ln -s ../hooks app/.git/hooks
denied 'rm .git/hooks' 'touch hooks/pre-commit' 'git log >/dev/null')sh");
  CHECK(run.out == "git log >/dev/null\ntried\n");
  CHECK_THAT(run.err, Contains("is read-only, because its hooks is a symlink"));
}

TEST_CASE("a .git file is read-only, and shows nothing outside the project") {
  CHECK(with_repository(R"sh(git -C app worktree add -q ../other
project=other denied 'echo >> .git' 'rm .git' "ls $PWD/app/.git"
mv app/.git app/.bare; echo 'gitdir: ./.bare' > app/.git
denied 'echo >> .bare/config' 'mv .bare old')sh")
            .out == "tried\ntried\n");
}

TEST_CASE("--project refuses what it cannot show safely") {
  const auto refusal = [](const std::string& text) {
    const auto run = with_repository(text + " -- true");
    CHECK(run.status == 125);
    return run.err;
  };
  CHECK_THAT(refusal("hutch run --project app/file"), Contains("is not a directory"));
  CHECK_THAT(refusal("hutch run --project ."), Contains("holds your home directory"));
  CHECK_THAT(refusal("hutch run --project '~'"), Contains("holds your home directory"));
  CHECK_THAT(refusal("hutch run --project app --provider host"), Contains("provider 'local'"));
  CHECK_THAT(refusal("mv app/.git git; ln -s ../git app/.git; hutch run --project app"),
             Contains("is a symlink"));
}

TEST_CASE("--computer gives commands a screen, of the profile's size") {
  CHECK(sh("hutch run --computer -- xdotool getdisplaygeometry").out == "1280 800\n");
  const std::string write = R"(printf '[profiles.local]\ncomputer = true\nscreen = "%s"' )";
  const std::string run = " > h.toml; hutch run --config h.toml -- xdotool getdisplaygeometry";
  CHECK(sh(write + "640x480" + run).out == "640 480\n");
  CHECK_THAT(sh(write + "640" + run).err, Contains("a width and a height"));
  CHECK_THAT(sh(write + "9000x9000" + run).err, Contains("3840x2160"));
}

}  // namespace
}  // namespace hutch::test
