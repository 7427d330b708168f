# As under systemd, `service UNIT VERB` is `systemctl VERB UNIT`.
case $1 in --status-all | --version | -V) exit 0 ;; esac
[ $# -ge 2 ] || { echo "Usage: service NAME COMMAND" >&2; exit 1; }
exec "$stubs/systemctl" "$2" "$1"
