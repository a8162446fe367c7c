name: Release

on:
  push:
    tags: ["v*.*.*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  # The Windows runners have no NASM.
  AWS_LC_SYS_PREBUILT_NASM: "1"

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/test.yml

  binary:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
          - { runner: windows-11-arm, target: aarch64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.target }}
      BINARY: target/${{ matrix.target }}/release/azbroker${{ contains(matrix.target, 'windows') && '.exe' || '' }}
      RUSTFLAGS: ${{ !contains(matrix.target, 'apple') && '-C target-feature=+crt-static' || '' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET" --no-self-update
      - run: cargo build --release --locked --target "$TARGET"
      - name: Check that it runs, and is the tag's version
        run: |
          test "$("$BINARY" --version)" = "azbroker ${GITHUB_REF_NAME#v}"
          "$BINARY" whoami --source emulator
      - run: mkdir binaries && cp "$BINARY" "binaries/$TARGET.bin"
      - uses: actions/upload-artifact@v6
        with:
          name: binary-${{ matrix.target }}
          path: binaries
          if-no-files-found: error

  image:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build
        run: >-
          docker build --file docker/Dockerfile --tag "azbroker:$ARCH"
          --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - name: Check its size, and that it serves and stops
        run: |
          docker run --detach --name broker --network none --read-only --cap-drop all \
            --env AZBROKER_SOURCE=emulator "azbroker:$ARCH"
          docker exec broker /azbroker wait
          docker stop broker
          test "$(docker wait broker)" = 0
          docker export broker | docker/check-size
      - run: docker save --output "$ARCH.tar" "azbroker:$ARCH"
      - uses: actions/upload-artifact@v6
        with:
          name: image-${{ matrix.arch }}
          path: ${{ matrix.arch }}.tar
          if-no-files-found: error

  publish:
    needs: [test, binary, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
      id-token: write
      attestations: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that Cargo.toml has this repository's address
        run: grep -qxF "repository = \"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY\"" Cargo.toml
      - uses: actions/download-artifact@v7
        with:
          pattern: "{binary,image}-*"
          merge-multiple: true
      - name: Push the image
        id: image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "$arch.tar"
            docker tag "azbroker:$arch" "$image-$arch"
            docker push "$image-$arch"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          digest=$(docker buildx imagetools inspect --format '{{json .Manifest}}' "$image" | jq -er .digest)
          mkdir dist
          echo "$image@$digest" >dist/IMAGE
          printf 'name=%s\ndigest=%s\n' "${image%:*}" "$digest" >>"$GITHUB_OUTPUT"
      - name: Make the archives, wheels and installers
        run: |
          binaries=()
          for file in *.bin; do binaries+=("${file%.bin}=$file"); done
          .github/release/build.py dist "${binaries[@]}"
      - uses: actions/attest-build-provenance@v3
        with:
          subject-checksums: dist/SHA256SUMS
      - uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ steps.image.outputs.name }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes --prerelease="$IS_CANDIDATE"
        env:
          IS_CANDIDATE: ${{ contains(github.ref_name, '-') }}
      - name: Move the major version's tag, by which workflows can name the Action
        if: ${{ !contains(github.ref_name, '-') }}
        run: |
          refs=repos/$GITHUB_REPOSITORY/git/refs major=${GITHUB_REF_NAME%%.*}
          gh api --method PATCH "$refs/tags/$major" -f sha="$GITHUB_SHA" -F force=true ||
            gh api "$refs" -f ref="refs/tags/$major" -f sha="$GITHUB_SHA"
      - uses: actions/upload-artifact@v6
        with:
          name: wheels
          path: dist/*.whl
          if-no-files-found: error

  pypi:
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    # PyPI trusts this workflow in this environment, so no token is stored.
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: wheels
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
