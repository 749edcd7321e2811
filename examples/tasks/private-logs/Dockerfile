ARG BASE=debian

FROM $BASE AS logs
WORKDIR /out
SHELL ["/bin/bash", "-c"]
RUN for day in {1..3}; do seq "$day" 100 >"day-$day.log"; done && chmod 600 *.log

FROM $BASE
RUN for name in shop auditor guest; do useradd "$name"; done
COPY --from=logs --chown=shop:shop /out /var/log/shop
