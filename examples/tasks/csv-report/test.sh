# shellcheck shell=sh
printf 'east 42\nnorth 5\nwest 100\n' | cmp - /work/totals.txt
