# The rules of COPY, ADD and variables, in the forms that Docker 20.10 knows too.
ARG BASE=debian
FROM ${BASE} AS first
RUN useradd -m -u 1500 app && mkdir -p /made/sub && echo made >/made/sub/file && \
    chown -R app /made/sub && ln -s sub/file /made/link && ln -s /usr/share /shared

FROM first
ENV A=1 B="two words" C=it\'s
ENV OLD the rest of the line
ENV A=2 D=$A E=${UNSET:-fallback} F=${A:+set} G='$A'
ARG H=argument
RUN printf '%s\n' "$A" "$B" "$C" "$OLD" "$D" "$E" "$F" "$G" "$H" "$PWD" >/variables
COPY one.txt .
COPY *.txt /globbed/
COPY one.txt /renamed/as/this
COPY one.txt /opt
COPY ["with space", "/with space/"]
COPY link /followed
COPY tree /tree
COPY --chown=app:app tree/ /owned/tree/
COPY --chown=33 --chmod=640 two.txt /numbered/
COPY one.txt /shared/through-link/
COPY one.txt /lib/
COPY --from=first /made /from-stage
COPY --from=0 /made/link /from-link
ADD packed.tar.gz /unpacked/
COPY packed.tar.gz /not-unpacked/
WORKDIR /work
WORKDIR ../work/$A
ADD two.txt relative/
COPY one.txt /tmp/
RUN rm -r /tree/deep /usr/share/doc && mkdir /tree/deep && cp /tmp/one.txt /tmp/again
USER app
RUN ["sh", "-c", "id -u >/tmp/user"]
