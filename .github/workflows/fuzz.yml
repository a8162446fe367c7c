name: Fuzz

on:
  schedule:
    - cron: "17 3 * * 1,4"
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      # Each run starts from the corpus of the last. GitHub drops a cache after a week with no use.
      - uses: actions/cache@v5
        with:
          path: tests/fuzz/target/work/*/corpus
          key: corpus-${{ github.run_id }}
          restore-keys: corpus-
      - run: tests/fuzz/run
      - name: Keep the logs and the inputs that failed
        if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: fuzz-findings
          path: |
            tests/fuzz/target/work/*/log
            tests/fuzz/target/work/*/*-*
