# shellcheck shell=bash
# What the benchmarks and the soak share.

if [ -n "${BENCH_BINARY:-}" ]; then BENCH_BINARY=$(realpath "$BENCH_BINARY"); fi
# shellcheck source=.ci/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../.ci/lib.sh"

# A command that the harness is to run under.
around=()

# with_docker: gives the harness a Docker Engine of its own, and the static binary that containers need.
with_docker() {
    tests/system/reach/install
    IMAGE_SCRATCH=$(mktemp -d)
    export IMAGE_SCRATCH
    trap 'rm -rf "$IMAGE_SCRATCH"' EXIT
    docker/make-root "$IMAGE_SCRATCH/builder/out" ${IMAGE_BINARY:+"$IMAGE_BINARY"}
    around=(tests/system/reach/with-docker)
}

# launch HARNESS SECONDS [ARG...]: builds what is needed, then runs the harness for at most that long.
launch() {
    local harness=$1 bound=$2
    shift 2
    need_debian jq curl
    if [ -z "${BENCH_BINARY:-}" ]; then
        BENCH_BINARY=$(build --release --bin azbroker)
    fi
    [ -x "$BENCH_BINARY" ] || fail "BENCH_BINARY is not a program: $BENCH_BINARY"
    export BENCH_BINARY
    harness=$(build --bench "$harness")
    isolated "${around[@]}" timeout --foreground --kill-after 1 "$bound" "$harness" "$@"
}

# build CARGO_ARG... NAME: builds the target NAME, and prints the path of its program.
build() {
    cargo build --locked --message-format json-render-diagnostics "$@" |
        jq -r --arg name "${*: -1}" 'select(.target.name == $name).executable // empty'
}
