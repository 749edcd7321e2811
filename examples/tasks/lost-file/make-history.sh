# shellcheck shell=sh
set -e
git init --quiet --initial-branch main
git config user.name Dev
git config user.email dev@example.org
echo 'The spare key is under the mat.' >notes.txt
git add notes.txt
git commit --quiet --message 'Take notes'
git rm --quiet notes.txt
git commit --quiet --message 'Tidy up'
