# shellcheck shell=bash
# What tests/bench/run and tests/bench/soak/run share. Source it in the repository's top folder.

fail() {
    echo "$0: $1" >&2
    exit 1
}

apt_get() {
    command -v apt-get >/dev/null || fail "it needs Debian's packages, and apt-get is missing"
    [ "$(id -u)" = 0 ] || fail "run it once as root, for apt-get $*"
    DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends \
        -o DPkg::Lock::Timeout=600 -o APT::Sandbox::User=root "$@" >&2
}

# need PROGRAM:PACKAGE...: installs the packages of the programs that are missing.
need() {
    local pair missing=()
    for pair in "$@"; do
        type -P "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    [ ${#missing[@]} != 0 ] || return 0
    apt_get update
    apt_get install "${missing[@]}"
}

# launch HARNESS SECONDS [ARG...]: builds what is needed, then runs the harness for at most that long.
launch() {
    local harness=$1 bound=$2 isolate
    shift 2
    need ip:iproute2 unshare:util-linux jq:jq
    if [ -z "${BENCH_BINARY:-}" ]; then
        BENCH_BINARY=$(build --release --bin azbroker)
    fi
    [ -x "$BENCH_BINARY" ] || fail "BENCH_BINARY is not a program: $BENCH_BINARY"
    export BENCH_BINARY
    harness=$(build --bench "$harness")

    # With loopback only, no client's default reaches a real host. With process ids of its own,
    # whatever the harness started ends with it. The shell stays, to reap orphans.
    isolate=(unshare --net --pid --fork --kill-child --mount-proc)
    if [ "$(id -u)" != 0 ]; then isolate+=(--map-root-user); fi
    exec timeout --foreground --kill-after 1 "$bound" "${isolate[@]}" \
        bash -c 'ip link set lo up && "$@"; exit' isolated "$harness" "$@"
}

# build CARGO_ARG... NAME: builds the target NAME, and prints the path of its program.
build() {
    cargo build --locked --message-format json-render-diagnostics "$@" |
        jq -r --arg name "${*: -1}" 'select(.target.name == $name).executable // empty'
}

if [ -n "${BENCH_BINARY:-}" ] && [[ $BENCH_BINARY != /* ]]; then
    BENCH_BINARY=$OLDPWD/$BENCH_BINARY
fi
