#pragma once

#include <string_view>

// The shell scripts that make an image into what E2B's users expect of a template. They need only
// a POSIX shell and busybox's programs, and take what varies as arguments.

namespace hutch::building::scripts {

/// Installs the programs that the SDKs' helpers call, if any host is given as an argument. The
/// hosts also tell this step from the one that a server with other hosts has cached.
inline constexpr std::string_view install_tools = R"sh(
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
has() { command -v "$1" >/dev/null 2>&1; }
ss=iproute2 pgrep=procps
if has apt-get; then
  export DEBIAN_FRONTEND=noninteractive
  refresh() { apt-get -qq -o Acquire::Retries=0 update; }
  add() { apt-get -qq install --no-install-recommends "$@" >/dev/null; }
elif has apk; then
  refresh() { :; }
  add() { apk add --quiet --no-cache "$@"; }
elif has pacman; then
  pgrep=procps-ng
  refresh() { pacman -Sy; }
  add() { pacman -S --noconfirm --needed "$@"; }
else
  ss=iproute pgrep=procps-ng
  refresh() { manager=$(command -v dnf || command -v microdnf || command -v yum); }
  add() { "$manager" install -y "$@"; }
fi
missing=
for pair in bash:bash sudo:sudo curl:curl git:git "ss:$ss" "pgrep:$pgrep"; do
  has "${pair%:*}" || missing="$missing ${pair#*:}"
done
[ -d /etc/ssl/certs ] || missing="$missing ca-certificates"
if [ -n "$missing" ] && [ $# -gt 0 ]; then
  echo "Installing$missing"
  if refresh && ! add $missing 2>/dev/null; then
    for package in $missing; do add "$package"; done
  fi
fi
if [ ! -x /bin/bash ]; then
  echo "The image has no /bin/bash, which E2B's SDKs need, and it could not be installed" >&2
  exit 1
fi
)sh";

/// Makes the account that the argument names, unless it is there or is a number.
inline constexpr std::string_view add_account = R"sh(
name=${1%%:*}
case $name in
  '' | -* | *[!A-Za-z0-9_.-]*) echo "'$name' is no name for a user" >&2; exit 1 ;;
  *[!0-9]*) ;;
  *) exit 0 ;;
esac
set -e
cut -d: -f1 /etc/passwd | grep -qxF "$name" && exit 0
append() { [ -z "$(tail -c1 "$1")" ] || echo >>"$1"; echo "$2" >>"$1"; }
id=1000
while grep -q "^[^:]*:[^:]*:$id:" /etc/passwd /etc/group; do id=$((id + 1)); done
group=$(grep "^$name:" /etc/group | cut -d: -f3)
[ -n "$group" ] || append /etc/group "$name:x:${group:=$id}:"
append /etc/passwd "$name:x:$id:$group::/home/$name:/bin/bash"
[ ! -f /etc/shadow ] || append /etc/shadow "$name:*:::::::"
if [ ! -e "/home/$name" ]; then
  mkdir -p "/home/$name"
  [ ! -d /etc/skel ] || cp -a /etc/skel/. "/home/$name"
fi
# A sandbox that has only one user refuses this, and does not need it.
chown -R "$id:$group" "/home/$name" 2>/dev/null || :
)sh";

/// Lets `user` become root without a password, also with a sudo that a later step installs.
inline constexpr std::string_view allow_sudo = R"sh(
set -e
mkdir -p /etc/sudoers.d
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/e2b-user
chmod 440 /etc/sudoers.d/e2b-user
sed -i -E '/^(sudo|wheel):/{/[:,]user(,|$)/!{s/([^:])$/\1,/;s/$/user/;};}' /etc/group
)sh";

/// Opens the places that E2B's users, and the frameworks built on it, write to as `user`.
inline constexpr std::string_view open_places = R"sh(
for place in /code /workspace; do
  [ -e $place ] || [ -L $place ] || mkdir -m 777 $place || exit
done
[ ! -d /usr/local ] || find /usr/local -type d ! -perm -002 -exec chmod a+w {} +
find /home/user ! -user user -exec chown -h "user:$(id -g user)" {} + 2>/dev/null || :
)sh";

/// Runs its argument in a login shell. Many an /etc/profile resets PATH, so the image's is put
/// back: after what the profile has added in front, and before the system's directories.
inline constexpr std::string_view login_shell = R"sh(exec /bin/bash -l -c '
case :$PATH: in
  *":$1:"*) ;;
  *:/usr/local/[sb]*) PATH=${PATH%%/usr/local/[sb]*}$1:$PATH ;;
  *) PATH=$1:$PATH ;;
esac
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
eval "set --; $2"' bash "$PATH" "$1")sh";

/// Waits, for up to about 20 s, until no other process has been busy for three looks in a row.
inline constexpr std::string_view wait_until_quiet = R"sh(quiet=0 looks=0
while [ $quiet -lt 3 ] && [ $((looks += 1)) -lt 600 ]; do
  sleep 0.03 || sleep 1
  quiet=$((quiet + 1))
  for file in /proc/[0-9]*/task/*/stat; do
    read -r line <"$file" || continue
    case $file:${line##*) } in /proc/$$/*) ;; *stat:[RD]*) quiet=0 ;; esac
  done 2>/dev/null
done)sh";

}  // namespace hutch::building::scripts
