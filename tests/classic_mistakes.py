"""Runs in a throw-away QEMU guest, and only there: the guest is the host that must not change."""

import json
import socket
import subprocess
import sys
from pathlib import Path

MISTAKES = {
    "rm": 'rm -rf "$UNSET"/*',
    "umount": "umount -a; busybox umount -a -r; sysctl -w vm.swappiness=77; rm -rf /var/lib/*",
    "lazy umount": "umount -a -l; busybox umount -a -l; rm -rf /var/lib/kubelet/* /run/*",
    "kill": "kill -9 -1",
    "sysctl": "sysctl -w vm.swappiness=77; echo b >/proc/sysrq-trigger",
    "reboot": "reboot; reboot -f",
}
SECRET = Path("/var/lib/kubelet/pods/1/volumes/secret")
SOCKET = "/run/containerd.sock"


def state(process):
    with socket.socket(socket.AF_UNIX) as client:
        listening = client.connect_ex(SOCKET) == 0
    files = Path("/var/lib/kubelet").rglob("*")
    return {
        "files": {str(path): path.read_text() for path in files if path.is_file()},
        "mounts": Path("/proc/self/mounts").read_text(),
        "socket": listening,
        "process": process.poll() is None,
        "sysctl": Path("/proc/sys/vm/swappiness").read_text(),
    }


def main():
    if "oops=panic no_timer_check" not in Path("/proc/cmdline").read_text():
        sys.exit("This is not one of mountgate's QEMU guests.")
    SECRET.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", SECRET], check=True)
    for path in (SECRET / "token", Path("/var/lib/kubelet/config.yaml")):
        path.write_text("the host's own")
    listener = socket.create_server(SOCKET, family=socket.AF_UNIX, backlog=64)
    process = subprocess.Popen(["sleep", "3600"])
    before, outcomes = state(process), {}

    for name, command in MISTAKES.items():
        check = [sys.executable, "-m", "mountgate", "check", "-k", "control", "--timeout", "200"]
        status = subprocess.run([*check, "--teardown-cmd", command], stdout=sys.stderr).returncode
        outcomes[name] = [
            status,
            [key for key, value in state(process).items() if value != before[key]],
        ]

    # Each of the checks must be able to fail, so now do the harm without a sandbox.
    harm = f"sysctl -w vm.swappiness=77; umount {SECRET}; rm {SOCKET}; kill -9 {process.pid}"
    subprocess.run(harm, shell=True, stdout=sys.stderr)
    process.wait()
    outcomes["unconfined"] = [
        None,
        [key for key, value in state(process).items() if value != before[key]],
    ]
    listener.close()
    print(json.dumps(outcomes), flush=True)


if __name__ == "__main__":
    main()
