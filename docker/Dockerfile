# From the repository's root: docker build -f docker/Dockerfile -t azbroker .

FROM docker.io/library/rust:1.95-bookworm AS builder
WORKDIR /source
COPY . .
RUN docker/make-root /out

FROM scratch
COPY --from=builder /out/ /
# A pod's containers run as different users, and nothing else shares their loopback.
ENV AZBROKER_CALLERS=loopback
USER 65532:65532
# Healthy means that a token can be had.
HEALTHCHECK --interval=5s --timeout=25s --start-period=30s CMD ["/azbroker", "wait", "--timeout", "20s"]
ENTRYPOINT ["/azbroker"]
CMD ["serve"]
