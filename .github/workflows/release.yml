# A tag such as v0.1.0 publishes agent-fix-<target>.tar.gz for each target, SHA256SUMS, and the image.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The tag names the version in Cargo.toml
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  ci:
    needs: version
    uses: ./.github/workflows/ci.yml

  linux:
    needs: ci
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build
        run: |
          docker build --file deploy/Dockerfile --target binary --output . .
          docker build --file deploy/Dockerfile --tag "agent-fix:$TARGET" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - name: The binary is static, and takes an issue to a pull request
        run: |
          file agent-fix | grep --extended-regexp 'static(-pie|ally) linked'
          docker run --rm "agent-fix:$TARGET" --version
          sudo apt-get update -qq && sudo apt-get install -y -qq bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          ./agent-fix demo --once
      - name: Pack
        run: |
          tar --create --gzip --file "agent-fix-$TARGET.tar.gz" agent-fix LICENSE
          docker save --output "image-$TARGET.tar" "agent-fix:$TARGET"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: "*-${{ matrix.target }}.tar*"
          if-no-files-found: error

  macos:
    needs: ci
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal
          cargo "+$rust" build --locked --release --target aarch64-apple-darwin
          cp target/aarch64-apple-darwin/release/agent-fix .
          ./agent-fix --version
          tar --create --gzip --no-mac-metadata --file agent-fix-aarch64-apple-darwin.tar.gz agent-fix LICENSE
      - uses: actions/upload-artifact@v6
        with:
          name: aarch64-apple-darwin
          path: agent-fix-*.tar.gz
          if-no-files-found: error

  # The only job that may write, and it runs none of the code that was built.
  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Push the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for processor in x86_64 aarch64; do
            docker load --input "image-$processor-unknown-linux-musl.tar"
            docker tag "agent-fix:$processor-unknown-linux-musl" "$image-$processor"
            docker push "$image-$processor"
          done
          docker buildx imagetools create --tag "$image" "$image-x86_64" "$image-aarch64"
      - name: Publish the binaries
        run: |
          sha256sum agent-fix-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes agent-fix-*.tar.gz SHA256SUMS
