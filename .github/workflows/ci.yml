# Runs clippy and the tests on the three systems, and builds the archives on each.
name: CI

on:
  push:
    branches: [main]
    tags: ['v*']
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: 0
  CARGO_TERM_COLOR: always

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install stable --profile minimal --component clippy && rustup default stable
      - name: Install micromamba, which a test activates
        if: runner.os != 'Windows'
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install the programs that the tests drive
        run: |
          case $RUNNER_OS in
            Linux)
              sudo env "PATH=$PATH" "HOME=$HOME" .ci/install
              sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0 ;;
            macOS) brew install fish ;;
            Windows) choco install sqlite --no-progress ;;
          esac
      - name: Run the README's first command
        run: cargo run --locked -- doctor
      - name: Run clippy
        if: ${{ !cancelled() }}
        run: cargo clippy --locked --workspace --all-targets -- -D warnings
      - name: Run the tests, of which none may skip itself
        if: ${{ !cancelled() }}
        env:
          JOBWARDEN_TEST_REQUIRE_ALL: 1
        # Some tests need root. Linux runs all as root, and macOS only the one that it has.
        run: |
          tests=(cargo test --locked --workspace --no-fail-fast)
          as_root=(sudo env "PATH=$PATH" "HOME=$HOME" CARGO_INCREMENTAL=0 JOBWARDEN_TEST_REQUIRE_ALL=1)
          case $RUNNER_OS in
            Linux) "${as_root[@]}" "${tests[@]}" ;;
            macOS)
              "${tests[@]}" -- --skip the_cap_holds_after_root
              "${as_root[@]}" "${tests[@]}" --test cli the_cap_holds_after_root ;;
            Windows) "${tests[@]}" ;;
          esac

  archives:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-24.04
            targets: >-
              x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu
              x86_64-unknown-linux-musl aarch64-unknown-linux-musl
          - os: macos-15
            targets: aarch64-apple-darwin x86_64-apple-darwin
          - os: windows-2025
            targets: x86_64-pc-windows-msvc
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      TARGETS: ${{ matrix.targets }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install stable --profile minimal && rustup default stable
      - name: Install Zig, which links against an old glibc and musl
        if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install ziglang==0.15.2 cargo-zigbuild==0.24.0
          echo "$RUNNER_TEMP/zig/bin" >>"$GITHUB_PATH"
      - name: Build the archives
        run: |
          read -ra targets <<<"$TARGETS"
          rustup target add "${targets[@]}"
          cargo xtask dist "${targets[@]/#/--target=}"
      - uses: actions/upload-artifact@v4
        with:
          name: jobwarden-${{ runner.os }}
          path: target/dist
          if-no-files-found: error
