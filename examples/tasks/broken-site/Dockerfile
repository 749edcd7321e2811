FROM debian
RUN apt-get update && apt-get install -y --no-install-recommends nginx
ARG PORT=8080
COPY --chmod=644 <<EOF /etc/nginx/conf.d/site.conf
server {
  listen ${PORT};
  root /srv/stie;
}
EOF
RUN <<EOF
set -e
rm /etc/nginx/sites-enabled/default
mkdir /srv/site
echo 'Open for business' >/srv/site/index.html
EOF
