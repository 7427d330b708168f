#!/bin/sh
# build-box.sh BOX SCRATCH BZIMAGE INITRAMFS
# Build a small libvirt box from Debian's packages, around a kernel. No loop device is used.
set -eu
box=$1 scratch=$2 kernel=$3 initramfs=$4
root=$scratch/root

# dropbear, because Debian 12's sshd does not run on Linux 3.10.
mmdebstrap --variant=essential --include=busybox-static,dropbear-bin,passwd,sudo bookworm "$root"

ssh-keygen -q -t rsa -m PEM -N '' -C mountgate -f "$scratch/key"
chroot "$root" useradd --create-home --shell /bin/bash --password '*' vagrant
install -D -m 644 "$scratch/key.pub" "$root/home/vagrant/.ssh/authorized_keys"
echo 'vagrant ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/vagrant"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
mkdir -p "$root/etc/dropbear"
cat >"$root/etc/lease" <<'END'
#!/bin/sh
[ "$1" != bound ] || busybox ifconfig "$interface" "$ip" netmask "$subnet"
END
cat >"$root/sbin/init" <<'END'
#!/bin/sh
export PATH=/usr/sbin:/usr/bin
busybox mountpoint -q /proc || busybox mount -t proc proc /proc
busybox mountpoint -q /sys || busybox mount -t sysfs sysfs /sys
busybox mountpoint -q /dev || busybox mount -t devtmpfs none /dev
mkdir -p /dev/pts
busybox mount -t devpts devpts /dev/pts
busybox hostname localhost
busybox ifconfig lo up
busybox ifconfig eth0 up
busybox udhcpc -q -i eth0 -s /etc/lease
dropbear -R
while :; do sleep 3600; done
END
chmod +x "$root/etc/lease" "$root/sbin/init"

mkdosfs -C -F 16 "$scratch/boot.img" $((63 * 1024)) >/dev/null
syslinux --install "$scratch/boot.img"
mcopy -i "$scratch/boot.img" "$kernel" ::linux
mcopy -i "$scratch/boot.img" "$initramfs" ::initrd
append='initrd=initrd console=ttyS0 net.ifnames=0'
printf 'DEFAULT box\nLABEL box\nLINUX linux\nAPPEND %s\n' "$append" | mcopy -i "$scratch/boot.img" - ::syslinux.cfg

disk=$scratch/disk.img
truncate -s 3G "$disk"
printf 'start=1MiB, size=63MiB, type=e, bootable\nstart=64MiB\n' | sfdisk --quiet "$disk"
dd if=/usr/lib/syslinux/mbr/mbr.bin of="$disk" conv=notrunc status=none
dd if="$scratch/boot.img" of="$disk" bs=1M seek=1 conv=notrunc,sparse status=none
# Without the features that old kernels lack.
mke2fs -q -t ext4 -O '^metadata_csum,^64bit' -E offset=$((64 << 20)) -d "$root" "$disk" 2900M

cd "$scratch"
qemu-img convert -O qcow2 disk.img box.img
echo '{"provider": "libvirt", "format": "qcow2", "virtual_size": 3}' >metadata.json
echo 'Vagrant.configure("2") { |config| config.ssh.private_key_path = File.join(__dir__, "key") }' >Vagrantfile
tar -cf "$box" metadata.json Vagrantfile key box.img
