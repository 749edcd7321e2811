FROM debian
ENV SALES=/data/sales.csv
COPY *.csv /data/
WORKDIR /work
