# shellcheck shell=sh
pg_isready
