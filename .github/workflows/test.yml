name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: sudo apt-get update && sudo apt-get install --yes apache2-utils curl strace wrk
      - run: cargo test --workspace --locked
      - name: Test the server under strace, ab, wrk and curl
        run: cargo test --workspace --locked --test serve -- --ignored --skip libkqueue
      - run: .ci/cross-check

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: cargo test --workspace --locked

  freebsd:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: vmactions/freebsd-vm@v1
        with:
          envs: CI
          usesh: true
          copyback: false
          prepare: pkg install -y rust
          run: cargo test --workspace --locked

  # These two jobs measure select against native kqueue.
  ruan-2003-macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: cargo build --release --locked -p hotcold
      - run: target/release/hotcold doctor
      - run: target/release/hotcold run ruan-2003 --out results/hosted
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ruan-2003-macos
          path: results/hosted

  ruan-2003-freebsd:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: vmactions/freebsd-vm@v1
        with:
          usesh: true
          cpu: 4
          prepare: pkg install -y rust
          # Files are copied back only after a success, so a later step reports the run's status.
          run: |
            set -e
            sysctl net.inet.ip.intr_queue_maxlen=10240
            cargo build --release --locked -p hotcold --target-dir /tmp/target
            /tmp/target/release/hotcold doctor
            /tmp/target/release/hotcold run ruan-2003 --out results/hosted || touch run-failed
      - uses: actions/upload-artifact@v4
        with:
          name: ruan-2003-freebsd
          path: results/hosted
      - name: Fail if the run failed
        run: test ! -e run-failed
