# shellcheck shell=bash disable=SC2034
# What this folder's tests share. Each is run as: TEST SOURCE_DIR BUILD_DIR
set -euo pipefail

source_dir=$1
build_dir=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect WHAT ACTUAL PATTERN
expect() {
  # shellcheck disable=SC2053 # a pattern is meant
  [[ $2 == $3 ]] || fail "$1: expected '$3', got '$2'"
}

# expect_unchanged_guest PREFIX. Hutch runs the installed guest only if it equals its own copy.
expect_unchanged_guest() {
  cmp "$1/libexec/hutch/hutch-guest" "$build_dir/providers/parts/guest/hutch-guest" ||
    fail "the installed guest is not the one that was built"
}

# build_app [CMAKE_OPTION...] builds and runs outside/app as if libcurl and OpenSSL were not installed.
build_app() {
  cmake -S "$source_dir/tests/project/outside/app" -B "$work/app" -G Ninja --no-warn-unused-cli \
    -DCMAKE_DISABLE_FIND_PACKAGE_CURL=ON -DCMAKE_DISABLE_FIND_PACKAGE_OpenSSL=ON "$@"
  ninja -C "$work/app" -j "$(nproc)" app
  expect "the program's output" "$("$work/app/app")" 42
  expect "its HTTP, TLS and cluster libraries" \
    "$(readelf -d "$work/app/app" | grep -E 'curl|ssl|crypto|caf_io')" ""
}
