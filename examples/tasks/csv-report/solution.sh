# shellcheck shell=sh
awk -F, 'NR > 1 { total[$1] += $3 } END { for (region in total) print region, total[region] }' \
  "$SALES" | sort >totals.txt
