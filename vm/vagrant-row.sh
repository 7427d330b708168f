#!/bin/sh
# vagrant-row.sh ROW PROVIDER ARCHIVE...
# Boot a row, unpack the archives in it, run their job, and destroy it however that ends.
# Standard output is the job's alone. mountgate has the kernel send SIGTERM here if it dies.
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
    vagrant destroy --force "$row" >&2
}
trap finish EXIT
trap 'exit 130' INT TERM

# In the background, since a shell takes no signal while it waits for a foreground command.
step() {
    input=$1
    shift
    setsid vagrant "$@" <"$input" &
    child=$!
    wait "$child"
    child=
}

step /dev/null up "$row" --provider "$provider" >&2
for archive; do
    step "$archive" ssh "$row" --no-tty -c 'sudo mkdir -p /mountgate && sudo tar -xf - -C /mountgate' >&2
done
step /dev/null ssh "$row" --no-tty -c \
    'sudo /mountgate/opt/mountgate/busybox unshare -m /mountgate/opt/mountgate/busybox sh /mountgate/opt/mountgate/enter.sh /mountgate'
