# shellcheck shell=sh
service postgresql start
