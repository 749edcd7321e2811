# shellcheck shell=bash disable=SC2034,SC2154
# Serves Debian's packages on loopback, at $port, until the test ends. $debian has root.tar.
# shellcheck source=tests/machine/packages.sh
source "$here/packages.sh"

debian=$("$here/make-debian" "${packages[@]}")
exec 3< <(exec python3 -u -m http.server --bind 127.0.0.1 --directory "$debian/packages" 0 2>/dev/null)
server=$!
trap 'kill $server; rm -rf "$work"' EXIT
read -r -u 3 _ _ _ _ _ port _
