FROM debian
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends postgresql
COPY --chown=postgres:postgres shop.sql /srv/
USER postgres
ENV PGDATABASE=shop
RUN service postgresql start && createdb shop && psql --quiet --file /srv/shop.sql && \
    service postgresql stop
EXPOSE 5432
