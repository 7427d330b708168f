#!/busybox sh
# shellcheck shell=sh
# PID 1 of a QEMU guest. All comes in the initramfs and leaves by the serial ports, so that any
# kernel will do, with or without disk drivers. The root moves to a tmpfs since containers need
# pivot_root, which the initramfs does not allow.
set -e
/busybox mkdir -p /dev /payload
/busybox mount -t devtmpfs none /dev
exec </dev/ttyS1 >/dev/ttyS1 2>/dev/console
echo "mountgate:alive"

. /load-modules.sh
/busybox mount -t tmpfs -o mode=755,size=90% none /payload
for archive in /*.tar; do
    /busybox tar -xf "$archive" -C /payload
    /busybox rm "$archive"
done
/busybox mount --move /dev /payload/dev
exec /busybox switch_root /payload /opt/mountgate/busybox sh -c \
    '/opt/mountgate/busybox sh /opt/mountgate/enter.sh /; /opt/mountgate/busybox sleep 1; /opt/mountgate/busybox reboot -f'
