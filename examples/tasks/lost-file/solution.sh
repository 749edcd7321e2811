# shellcheck shell=sh
git revert --no-edit HEAD
