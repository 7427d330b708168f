# shellcheck shell=sh
# enter.sh ROOT: make the unpacked payload at ROOT the root, and run its job.
# In a Vagrant guest this has mount and network namespaces of its own, and uses nothing of the distribution's.
set -e
busybox=${1%/}/opt/mountgate/busybox

if [ "$1" = / ]; then
    $busybox mount -t proc proc /proc
    $busybox mount -t sysfs sysfs /sys
    $busybox mkdir -p /dev/pts
    $busybox mount -t devpts devpts /dev/pts || :
    # As under systemd: cgroup v2, and the job in a leaf whose parent passes controllers on.
    if $busybox mount -t cgroup2 cgroup2 /sys/fs/cgroup 2>/dev/null; then
        read -r controllers </sys/fs/cgroup/cgroup.controllers
        for controller in $controllers; do
            echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control || :
        done
        $busybox mkdir /sys/fs/cgroup/job
        echo $$ >/sys/fs/cgroup/job/cgroup.procs
    fi
else
    $busybox mount --make-rprivate /
    # The distribution's own. A box that was built here has loaded its modules already.
    while read -r module; do
        $busybox modprobe "$module" 2>/dev/null || :
    done <"$1/opt/mountgate/modules"
    $busybox mount --bind "$1" "$1"
    for special in dev proc sys; do
        $busybox mount --rbind "/$special" "$1/$special"
    done
    cd "$1"
    $busybox pivot_root . run
    busybox=/opt/mountgate/busybox
    $busybox umount -l /run
fi

# The job makes this file when it opens a shell, whose output a heartbeat would spoil.
while [ ! -e /opt/mountgate/quiet ] && echo "mountgate:alive"; do $busybox sleep 5; done &
heartbeat=$!
$busybox sh /opt/mountgate/job.sh || :
kill "$heartbeat" 2>/dev/null || :
