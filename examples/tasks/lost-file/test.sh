# shellcheck shell=sh
git show HEAD:notes.txt | grep -q 'under the mat' && [ "$(git rev-list --count HEAD)" = 3 ]
