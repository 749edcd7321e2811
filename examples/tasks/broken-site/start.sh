# shellcheck shell=sh
exec nginx -g 'daemon off;'
