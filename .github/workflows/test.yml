name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
  schedule:
    - cron: "43 2 * * 2,5"

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  # The Windows runners have no NASM.
  AWS_LC_SYS_PREBUILT_NASM: "1"

jobs:
  parts:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - id: list
        shell: bash
        env:
          SLOW_PARTS: ${{ github.event_name == 'schedule' && 'modules link wine_all' || '' }}
        run: |
          { .ci/run --list; tr ' ' '\n' <<<"$SLOW_PARTS"; } | jq -Rrn '"names=\([inputs | select(. != "")])"' >>"$GITHUB_OUTPUT"

  linux:
    needs: parts
    strategy:
      fail-fast: false
      matrix:
        part: ${{ fromJSON(needs.parts.outputs.names) }}
    env:
      PART: ${{ matrix.part }}
      AZBROKER_TOOLS: /opt/azbroker-tools
    runs-on: ubuntu-24.04
    # The tests need Debian 12, root, namespaces and podman.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory '*'
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt --no-self-update
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      # The scripts install a tool again when its recipe has changed, so an older cache is safe to start from.
      - uses: actions/cache@v5
        with:
          path: ${{ env.AZBROKER_TOOLS }}
          key: tools-${{ matrix.part }}-${{ hashFiles('.ci/*', 'tests/wine/*', 'tests/system/*/install', 'tests/system/clients/pins/*') }}
          restore-keys: tools-${{ matrix.part }}-
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.part }}
          save-if: ${{ github.ref == 'refs/heads/main' }}
      - run: .ci/run "$PART"

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt --no-self-update
      - uses: Swatinem/rust-cache@v2
        with:
          save-if: ${{ github.ref == 'refs/heads/main' }}
      - run: cargo clippy --locked --workspace --all-targets -- -D warnings
      - run: cargo test --locked --no-fail-fast

  # .ci/run checks licences, bans and sources. Advisories need the internet.
  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          rust-version: ${{ env.RUSTUP_TOOLCHAIN }}
          command: check advisories
