# shellcheck shell=sh
log=/var/log/shop/day-2.log
su auditor -c "test -r $log && ! test -w $log" && su guest -c "! test -r $log"
