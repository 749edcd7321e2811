FROM debian
RUN apt-get update && \
    # The task needs neither SSH nor a pager.
    apt-get install -y --no-install-recommends git && \
    rm -rf /var/lib/apt/lists/*
RUN useradd --create-home dev
COPY make-history.sh /tmp/
USER dev
WORKDIR /home/dev/project
ARG GIT_AUTHOR_DATE="2024-05-01T12:00:00Z"
ARG GIT_COMMITTER_DATE=$GIT_AUTHOR_DATE
RUN sh /tmp/make-history.sh
