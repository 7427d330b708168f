#!/bin/sh
# vagrant-row.sh ROW PROVIDER ARCHIVE...
# Boot a row, unpack the archives in it, run their job, and destroy it however that ends.
# Standard input and output are the job's alone. mountgate has the kernel send SIGTERM here if it dies.
# $MOUNTGATE_BOX names a box that is this run's own, and goes with it.
set -eu
row=$1 provider=$2
shift 2

child=
finish() {
    trap '' INT TERM
    if [ -n "$child" ]; then
        kill -KILL "-$child" 2>/dev/null || :
        wait "$child" || :
    fi
    vagrant destroy --force "$row" >&2 || :
    [ -z "${MOUNTGATE_BOX:-}" ] || remove_box >&2
}

remove_box() {
    vagrant box remove --force --all "$MOUNTGATE_BOX" || :
    [ "$provider" = libvirt ] || return 0
    # Vagrant knows nothing of the copy in libvirt's pool.
    export LIBVIRT_DEFAULT_URI="${LIBVIRT_DEFAULT_URI:-qemu:///system}"
    virsh --quiet vol-list --pool default | while read -r volume _; do
        case $volume in "$MOUNTGATE_BOX"*) virsh vol-delete --pool default "$volume" ;; esac
    done
}
trap finish EXIT
trap 'exit 130' INT TERM

# In the background, since a shell takes no signal while it waits for a foreground command.
step() {
    { setsid vagrant "$@" <&3 3<&- & } 3<&0
    child=$!
    wait "$child"
    child=
}

step up "$row" --provider "$provider" </dev/null >&2
for archive; do
    step ssh "$row" --no-tty -c 'sudo mkdir -p /mountgate && sudo tar -xf - -C /mountgate' <"$archive" >&2
done
# To -tt Vagrant would add a third -t, which undoes the second.
home=/mountgate/opt/mountgate
step ssh "$row" --no-tty -c "sudo $home/busybox unshare -m -n $home/busybox sh $home/enter.sh /mountgate" \
    -- ${MOUNTGATE_TERMINAL:+-t -t}
