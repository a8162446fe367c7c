#!/bin/sh
# Installs azbroker @VERSION@ for this user, and changes no other file.
# Usage: install.sh [--to FOLDER] [--from URL]      In a pipe they follow `sh -s --`. The default folder is ~/.local/bin.
# The braces make a copy that was cut off in its download a syntax error, so that none of it runs.
{
    set -eu

    fail() {
        printf 'azbroker: error: %s\nazbroker: fix: %s\n' "$1" "$2" >&2
        exit 1
    }

    folder='' release='@RELEASE@' elsewhere='name another folder with --to FOLDER, which in a pipe follows: sh -s --'
    while [ $# -gt 0 ]; do
        case $1:${2:+given} in
        --to:given) folder=$2 ;;
        --from:given) release=$2 ;;
        *) fail "cannot use the argument $1" "give --to FOLDER, --from URL, or nothing" ;;
        esac
        shift 2
    done
    [ -n "$folder${HOME-}" ] || fail "there is no home folder" "$elsewhere"
    folder=${folder:-$HOME/.local/bin}
    case $folder in /*) ;; *) folder=$PWD/$folder ;; esac

    system=$(uname -sm)
    case $system in
    'Linux x86_64') target=x86_64-unknown-linux-gnu sum=@x86_64-unknown-linux-gnu@ ;;
    'Linux aarch64') target=aarch64-unknown-linux-gnu sum=@aarch64-unknown-linux-gnu@ ;;
    'Darwin x86_64') target=x86_64-apple-darwin sum=@x86_64-apple-darwin@ ;;
    'Darwin arm64') target=aarch64-apple-darwin sum=@aarch64-apple-darwin@ ;;
    *) fail "this script has no binary for $system" "use install.ps1 on Windows, or else build it with Cargo" ;;
    esac

    command -v curl >/dev/null || fail "curl is not on PATH" "install it"
    # The work is done beside the result, because only there is the last step one rename. /tmp may also be noexec.
    mkdir -p "$folder" || fail "cannot make $folder" "$elsewhere"
    folder=$(cd "$folder" && pwd)
    work=$(mktemp -d "$folder/.azbroker.XXXXXX") || fail "cannot write in $folder" "$elsewhere"
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM

    url=$release/azbroker-$target.tar.gz
    curl -fsSL --max-time 600 --connect-timeout 30 --output "$work/archive" --url "$url" ||
        fail "cannot download $url" "check the network, any proxy and any --from, and run this again"
    if command -v sha256sum >/dev/null; then
        found=$(sha256sum <"$work/archive")
    else
        found=$(shasum -a 256 <"$work/archive")
    fi
    [ "${found%% *}" = "$sum" ] ||
        fail "$url is not the file that was released, so nothing was installed" "run this again, on a network that you trust"

    tar -xzmf "$work/archive" -C "$work" azbroker
    "$work/azbroker" --version >/dev/null || fail "the binary does not run here" "build it with Cargo"
    [ ! -d "$folder/azbroker" ] || fail "$folder/azbroker is a folder" "$elsewhere"
    mv -f "$work/azbroker" "$folder/azbroker"

    printf 'azbroker: installed version @VERSION@ as %s\n' "$folder/azbroker" >&2
    [ "$(command -v azbroker)" = "$folder/azbroker" ] ||
        printf 'azbroker: notice: put %s first on PATH, so that your shell finds it\n' "$folder" >&2
}
