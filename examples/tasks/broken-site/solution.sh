# shellcheck shell=sh
set -e
sed -i s/stie/site/ /etc/nginx/conf.d/site.conf
nginx -s stop
while [ -e /run/nginx.pid ]; do sleep 0.05; done
nginx >/dev/null 2>&1
