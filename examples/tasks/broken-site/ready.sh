# shellcheck shell=sh
[ -s /run/nginx.pid ] && bash -c ': </dev/tcp/127.0.0.1/8080'
