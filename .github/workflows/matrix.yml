name: matrix
on:
  schedule:
    - cron: '17 3 * * 1' # Under emulation a row takes about an hour.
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
    # These rows' packages have never been fetched.
    continue-on-error: ${{ endsWith(matrix.row, '-qemu') }}
    container: debian:12 # For the keys that sign the kernels.
    timeout-minutes: 130
    strategy:
      fail-fast: false
      matrix:
        row:
          - centos-7.3-qemu
          - centos-7.8-busy-qemu
          - centos-7.8-detaches-qemu
          - ubuntu-14.04-qemu
          - ubuntu-16.04-qemu
          - centos-stream-9-qemu
          - debian-5.10
          - debian-6.1
          - debian-6.12
          - debian-6.16
          - debian-6.17
          - debian-6.18
          - debian-6.19
          - debian-7.0
          - debian-7.1
          - debian-7.2
          - debian-7.3
    steps:
      - run: >-
          apt-get update && apt-get install -y --no-install-recommends
          busybox-static ca-certificates e2fsprogs gcc git libarchive-tools libc6-dev python3-dev
          python3-venv qemu-system-x86 ubuntu-keyring xfsprogs
      - uses: actions/checkout@v5
      - run: ./run matrix ${{ matrix.row }} --json report.json --html report.html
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
