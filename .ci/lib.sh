# shellcheck shell=bash
# Installation and isolation for every script. Sourcing it changes to the repository's top folder.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools=${AZBROKER_TOOLS:-$HOME/.cache/azbroker-tools}
PATH=$PATH:/usr/sbin:/sbin

fail() {
    echo "$0: $1" >&2
    exit 1
}

apt_get() {
    command -v apt-get >/dev/null || fail "this needs Debian 12, for: apt-get $*"
    [ "$(id -u)" = 0 ] || fail "run this once as root, with AZBROKER_TOOLS=$tools, for: apt-get $*"
    local apt=(apt-get -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 -o DPkg::Use-Pty=0 -o APT::Sandbox::User=root)
    [ -n "${apt_is_updated-}" ] || "${apt[@]}" update >&2
    apt_is_updated=yes
    DEBIAN_FRONTEND=noninteractive "${apt[@]}" "$@" >&2
}

# need_debian PACKAGE...: installs those that are missing.
need_debian() {
    local package missing=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] || apt_get install "${missing[@]}"
}

# unpack_debian FOLDER PACKAGE...: unpacks packages, and the dependencies that this machine lacks.
# Nothing is installed, so no service starts and no program appears on PATH.
unpack_debian() {
    local folder=$1 archive
    shift
    mkdir -p "$folder/archives/partial"
    apt_get install --download-only --reinstall -o Dir::Cache::archives="$folder/archives" "$@"
    for archive in "$folder"/archives/*.deb; do dpkg-deb -x "$archive" "$folder"; done
    rm -r "$folder/archives"
}

# conda_forge FOLDER SPEC...: creates an environment from conda-forge.
conda_forge() {
    command -v micromamba >/dev/null || fail "micromamba is missing. It installs: ${*:2}"
    micromamba create -q -y --override-channels -c conda-forge -p "$@" >&2
}

# install_once NAME FUNCTION [ARG...]: calls `FUNCTION $tools/NAME ARG...` to fill that folder.
# It does so again only when the function, an argument, or a file that an argument names has changed.
install_once() {
    local folder=$tools/$1 recipe=$2 argument stamp
    shift 2
    stamp=$({
        declare -f "$recipe"
        for argument; do if [ -f "$argument" ]; then cat "$argument"; else echo "$argument"; fi; done
    } | sha256sum)
    mkdir -p "$(dirname "$folder")"
    {
        flock -w 1800 9 || fail "another install has held $folder.lock for 30 minutes"
        if [ "$(cat "$folder/.installed" 2>/dev/null)" = "$stamp" ]; then return; fi
        echo "installing $folder" >&2
        rm -rf "$folder"
        "$recipe" "$folder" "$@"
        echo "$stamp" >"$folder/.installed"
    } 9>"$folder.lock"
}

# check_without_c check|clippy TARGET [ARG...]: type-checks for that target without building the C code of aws-lc and zstd,
# which is slow and needs the target's own compiler.
check_without_c() {
    local subcommand=$1 target=$2 links
    shift 2
    # Cargo skips a build script whose output is configured under the crate's `links` name.
    links=$(cargo metadata --format-version 1 | grep -o '"links":"aws_lc_[0-9_]*"' | cut -d '"' -f 4)
    cargo "$subcommand" --target "$target" \
        --config "target.$target.$links.rustc-cfg=['universal','aws_lc_has_native_private_seed']" \
        --config "target.$target.$links.include='unused'" \
        --config "target.$target.zstd.include='unused'" "$@"
}

# use_rust_with_source: puts a Rust on PATH that links for any target with `-Zbuild-std`, because conda-forge
# has a standard library for few. All such builds use one folder, and so share their macros and build scripts.
use_rust_with_source() {
    install_once rust-with-source rust_with_source 1.96.0
    export PATH=$tools/rust-with-source/bin:$PATH RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=$PWD/target/linked
}

rust_with_source() {
    conda_forge "$1" "rust=$2" "rust-src=$2"
    # Cargo does not build the two objects that a MinGW program starts and ends with.
    local target=x86_64-pc-windows-gnu libraries=$1/lib/rustlib object
    mkdir -p "$libraries/$target/lib"
    for object in rsbegin rsend; do
        RUSTC_BOOTSTRAP=1 "$1/bin/rustc" --target $target --emit=obj -o "$libraries/$target/lib/$object.o" \
            "$libraries/src/rust/library/rtstartup/$object.rs"
    done
}

# isolated COMMAND...: runs it in a network that has only loopback, because azbroker and every Azure
# client aim at real hosts by default. It has its own process ids, so all that it starts ends with it.
isolated() {
    need_debian iproute2 util-linux catatonit
    local unshare=(unshare --net --pid --mount-proc --kill-child)
    [ "$(id -u)" = 0 ] || unshare+=(--map-root-user)
    # The second address, from a range reserved for documentation, lets a caller come from off 127.0.0.0/8.
    CARGO_NET_OFFLINE=true "${unshare[@]}" catatonit -g -- \
        sh -c 'ip link set lo up && ip address add 192.0.2.1/32 dev lo && exec "$@"' isolated "$@"
}
