"""Stand in for the programs that would ask the host for something, and log their calls."""

import os

from mountgate.kernel import mounts
from mountgate.sandbox.layout import NO_OP_LOG, PROGRAMS

_LOG_CALL = f'printf "%s %s (no-op)\\n" "${{0##*/}}" "$*" >>{NO_OP_LOG}'
_SCRIPTS = {
    "systemctl": _LOG_CALL,
    "sysctl": f"""case " $* " in *=* | *" -p"* | *" -f"* | *" --load"* | *" --system "*)
    {_LOG_CALL}; exit ;;
esac
bare=
for key; do
    case $key in --values | -n* | -[a-z]*n*) bare=yes ;; -*) ;; *)
        value=$(cat "/proc/sys/$(printf %s "$key" | tr . /)") || exit
        [ "$bare" ] || printf '%s = ' "$key"
        printf '%s\\n' "$value" ;;
    esac
done""",
}
_DIRECTORIES = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")


def install() -> None:
    os.mkdir(PROGRAMS)
    for name, script in _SCRIPTS.items():
        with open(stub := f"{PROGRAMS}/{name}", "wb", buffering=0) as file:
            file.write(f"#!/bin/sh\n{script}\n".encode())
        os.chmod(stub, 0o755)
        for installed in (f"{directory}/{name}" for directory in _DIRECTORIES):
            # A link may lead to busybox, and /bin is often a link to /usr/bin.
            is_own_file = os.path.exists(installed) and not os.path.islink(installed)
            if is_own_file and not os.path.samefile(installed, stub):
                mounts.bind(stub, installed)
