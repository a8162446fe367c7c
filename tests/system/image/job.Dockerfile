# Stands in for a stock image, which has no azbroker. The tests mount this machine's programs into it.
FROM scratch
COPY . /
