# shellcheck shell=bash disable=SC2034
# What the tests' Debian repository holds. Those who ask for the same list share one download.
packages=(git tmux sudo cron openssh-server nginx redis-server postgresql)
