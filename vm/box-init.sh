#!/busybox sh
# shellcheck shell=sh
# PID 1 in the initramfs of a box that build-box.sh has built. It loads the modules, and finds the disk.
set -e
/busybox mkdir -p /dev /disk
/busybox mount -t devtmpfs none /dev
exec >/dev/console 2>&1
. /load-modules.sh
for _ in 1 2 3 4 5 6 7 8 9 10; do
    [ -e /dev/vda2 ] || /busybox sleep 1
done
/busybox mount -t ext4 /dev/vda2 /disk
exec /busybox switch_root /disk /sbin/init
