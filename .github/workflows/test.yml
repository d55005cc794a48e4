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
