name: matrix
on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      vagrant:
        description: Also run the Vagrant rows, on self-hosted runners
        type: boolean
        default: false
permissions:
  contents: read
jobs:
  qemu:
    runs-on: ubuntu-latest
    container: debian:12 # For the keys that sign its kernels.
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        row: [debian-6.1, debian-6.12]
    steps:
      - run: >-
          apt-get update && apt-get install -y --no-install-recommends
          busybox-static ca-certificates gcc git libc6-dev python3-dev python3-venv qemu-system-x86
      - uses: actions/checkout@v5
      - run: ./run matrix ${{ matrix.row }} -n 2 --json report.json --html report.html
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.row }}
          path: report.*
  vagrant:
    if: inputs.vagrant
    runs-on: [self-hosted, linux] # With Vagrant, and libvirt or VirtualBox.
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        row:
          - local-box
          - centos-7.3
          - centos-7.8-busy
          - centos-7.8-detaches
          - ubuntu-14.04
          - ubuntu-16.04
          - centos-stream-9
    steps:
      - uses: actions/checkout@v5
      - run: sudo ./run matrix ${{ matrix.row }} -n 2 --json report.json --html report.html
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.row }}
          path: report.*
