# shellcheck shell=sh
usermod --append --groups shop auditor && chmod 640 /var/log/shop/*.log
