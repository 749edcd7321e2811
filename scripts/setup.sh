# shellcheck shell=bash disable=SC2034
# What the scripts share: installing packages and building. It is sourced, not run.

root=$(cd -- "${BASH_SOURCE[0]%/*}/.." && pwd -P)
build_dir=$root/build
test_options=(-DHUTCH_BUILD_TESTS=ON)
# Huge pages for its heap save a compiler about a tenth of its time.
huge_heap=(env GLIBC_TUNABLES=glibc.malloc.hugetlb=1)

say() {
  printf 'hutch: %s\n' "$*" >&2
}

has() {
  command -v "$1" >/dev/null
}

uses_apt() {
  has apt-get && has dpkg-query
}

# Whether a line of a package list is satisfied, given the names of the installed Debian packages.
is_present() {
  local packages=$1 signs=$2 installed=$3 package sign
  for package in ${packages//|/ }; do
    [[ $installed != *" $package "* ]] || return 0
  done
  for sign in ${signs//|/ }; do
    if [[ $sign != '<'* ]]; then
      ! has "$sign" || return 0
    # With apt, a header may belong to another version, so only the package itself will do.
    elif ! uses_apt && printf '#if !__has_include(%s)\n#error\n#endif\n' "$sign" |
      "${CXX:-c++}" -x c++ -E - &>/dev/null; then
      return 0
    fi
  done
  return 1
}

# Prints the packages of the named lists in scripts/packages/ that this machine lacks.
missing_packages() {
  local list package sign installed=
  if uses_apt; then
    installed=$(dpkg-query -W -f ' ${db:Status-Status} ${Package} \n' | sed -n 's/^ installed//p')
  fi
  for list; do
    while read -r package sign; do
      if [[ $package && $package != '#'* ]] && ! is_present "$package" "$sign" "$installed"; then
        echo "$package"
      fi
    done <"$root/scripts/packages/$list.txt"
  done
}

install_packages() {
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0
  if ! uses_apt; then
    say "install what these Debian packages hold, and run this again: ${missing[*]}"
    return 1
  fi
  local by_hand="As root, run: apt-get update && apt-get satisfy ${missing[*]@Q}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    if ! has sudo; then
      say "packages are missing. $by_hand"
      return 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  say "installing ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${apt[@]}" update >&2 </dev/null || true
  if ! "${apt[@]}" satisfy -y --no-install-recommends "${missing[@]}" >&2 </dev/null; then
    say "could not install packages. $by_hand"
    return 1
  fi
}

# configure DIR [CMAKE_OPTION...] makes a build directory, or brings its options up to date.
configure() {
  local dir=$1 cache=$1/CMakeCache.txt option
  shift
  local options=("$@")
  if [[ -f $dir/build.ninja ]] && grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$root" "$cache"; then
    local current=true
    for option; do
      option=${option#-D}
      grep -q "^${option%%=*}:[A-Z]*=${option#*=}$" "$cache" || current=false
    done
    ! $current || return 0
  else
    # Whatever is there failed half-way, has another generator or was made before a move.
    options+=(--fresh -G Ninja -DHUTCH_PRECOMPILE=ON)
    ! has mold || options+=(-DCMAKE_EXE_LINKER_FLAGS="-fuse-ld=mold ${LDFLAGS:-}")
    ! has ccache || options+=(-DCMAKE_CXX_COMPILER_LAUNCHER="$root/scripts/cached-compiler")
  fi
  cmake -S "$root" -B "$dir" --log-level=WARNING "${options[@]}" >&2
}

# A compiler may take 2 GB, so memory bounds the jobs as well as cores do.
job_count() {
  local cores by_memory
  cores=$(nproc)
  by_memory=$(($(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo) / 2000000))
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((by_memory < 1 ? 1 : by_memory < cores ? by_memory : cores))}"
}

# Passes on what ninja says, except that it had nothing to do. A terminal gets each step on one line.
show_progress() {
  local line erase=
  while IFS= read -r line; do
    if [[ $line == *'Re-checking globbed'* || $line == 'ninja: no work to do.' ]]; then
      continue
    elif [[ -t 1 && $line == '['[0-9]* ]]; then
      printf '%s%.79s' "$erase" "$line"
      erase=$'\r\e[K'
    else
      printf '%s%s\n' "$erase" "$line"
      erase=
    fi
  done
  printf '%s' "$erase"
}

# build DIR TARGET... [-- CMAKE_OPTION...] configures and builds, one caller at a time.
build() {
  local dir=$1 targets=()
  shift
  while (($# > 0)) && [[ $1 != -- ]]; do
    targets+=("$1")
    shift
  done
  mkdir -p "$dir"
  (
    set -o pipefail
    flock 9 && configure "$dir" "${@:2}" && cd "$dir" &&
      "${huge_heap[@]}" ninja -j "$(job_count)" "${targets[@]}" | show_progress >&2
  ) 9>"$dir/.lock" </dev/null
}

# run_tests DIR [CTEST_OPTION...]. Tests mostly wait, so there are more at once than cores.
run_tests() {
  ctest --test-dir "$1" --output-on-failure --no-tests=error -j "$(($(nproc) + 1))" "${@:2}"
}
