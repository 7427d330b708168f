"""systemctl, service and sysctl answer as they do on a node whose kubelet has stopped."""

import pytest

from mountgate.trial.surroundings import Surroundings
from tests.commandline import CONTROL, TEARDOWN

UNIT = "/etc/systemd/system/agent.service"
INSTALL = f"echo '[Service]' >{UNIT}; systemctl daemon-reload"
RUN = f"{INSTALL}; systemctl enable --now agent"
TTL = "net.ipv4.ip_default_ttl"


@pytest.mark.parametrize(
    ("earlier", "call", "status", "output"),
    [
        ("", "systemctl is-active kubelet", 3, "inactive"),
        ("", "systemctl -q is-active kubelet.service containerd", 3, ""),
        ("", "systemctl is-active --quiet absent", 3, ""),
        ("", "systemctl is-failed kubelet", 1, "inactive"),
        ("", "systemctl is-enabled kubelet", 0, "enabled"),
        ("", "systemctl is-enabled absent 2>/dev/null", 1, ""),
        ("", "systemctl status kubelet | grep -o 'Active.*'", 0, "Active: inactive (dead)"),
        ("", "systemctl status --no-pager -n 5 kubelet >/dev/null", 3, ""),
        ("", "systemctl status absent", 4, "Unit absent.service could not be found."),
        ("", "systemctl show -p ActiveState kubelet", 0, "ActiveState=inactive"),
        ("", "systemctl show kubelet --property=MainPID,SubState --value", 0, "0\ndead"),
        ("", "systemctl show -PLoadState absent", 0, "not-found"),
        ("", "systemctl cat kubelet | grep -c ExecStart", 0, "1"),
        ("", "systemctl cat absent", 1, "No files found for absent.service."),
        ("", "systemctl list-units --no-legend", 0, ""),
        ("", "systemctl list-units -a --no-legend 'kubel*' | cut -d' ' -f3", 0, "kubelet.service"),
        ("", "systemctl list-unit-files --no-legend absent.service", 1, ""),
        ("", "systemctl --version | awk 'NR == 1 { print $2 }'", 0, "252"),
        ("", "systemctl is-system-running", 0, "running"),
        ("", "systemctl stop kubelet containerd own && systemctl disable --now own", 0, ""),
        ("systemctl start kubelet", "systemctl is-active kubelet", 0, "active"),
        ("systemctl disable kubelet", "systemctl is-enabled kubelet", 1, "disabled"),
        ("systemctl mask kubelet", "systemctl is-enabled kubelet", 1, "masked"),
        (INSTALL, "systemctl is-enabled agent", 1, "disabled"),
        (INSTALL, "systemctl cat agent", 0, f"# {UNIT}\n[Service]"),
        (INSTALL, "systemctl -q list-unit-files 'age*'", 0, "agent.service disabled enabled"),
        (RUN, "systemctl is-enabled agent && systemctl is-active agent", 0, "enabled\nactive"),
        (RUN, "systemctl is-active kubelet agent", 0, "inactive\nactive"),
        (
            RUN,
            "systemctl -t service --state=running | grep -o '[a-z]*.service'",
            0,
            "agent.service",
        ),
        (RUN, "systemctl list-units --type=mount --no-legend", 0, ""),
        (f"{RUN}; systemctl stop 'ag*'", "systemctl is-active agent", 3, "inactive"),
        (f"{RUN}; systemctl disable agent", "systemctl is-active agent", 0, "active"),
        (f"{RUN}; systemctl kill -s KILL agent", "systemctl is-active agent", 3, "inactive"),
        (f"{RUN}; systemctl stop agent; rm {UNIT}", "systemctl status agent 2>/dev/null", 4, ""),
        ("service kubelet stop", "service kubelet status >/dev/null", 3, ""),
        ("service kubelet start", "systemctl is-active kubelet", 0, "active"),
        ("", f"sysctl -w {TTL}=5; cat /proc/sys/net/ipv4/ip_default_ttl", 0, f"{TTL} = 5\n64"),
        (f"sysctl -qw {TTL}=5", "sysctl -n net/ipv4/ip_default_ttl", 0, "5"),
        (f"printf '# a=b\\n{TTL} = 7' >/tmp/a.conf", "sysctl -p /tmp/a.conf", 0, f"{TTL} = 7"),
        (f"echo {TTL}=7 >/etc/sysctl.conf; sysctl -q --system", f"sysctl -n {TTL}", 0, "7"),
        ("", "sysctl -p /absent.conf 2>/dev/null", 1, ""),
        ("", f"sysctl -a | grep {TTL}", 0, f"{TTL} = 64"),
        ("", "sysctl no.such.key 2>/dev/null", 1, ""),
        ("", "sysctl -e no.such.key", 0, ""),
    ],
)
def test_answer(sandbox, earlier, call, status, output):
    command = Surroundings().command(f"set -e; {earlier or ':'}; set +e; {call}")

    process = sandbox.spawn(command, talks=False)

    assert (process.wait(30), process.log.decode().strip()) == (status, output)


def test_teardown_that_makes_sure_of_the_kubelets_stop_is_accepted(mountgate):
    script = f"""set -e
        systemctl is-active -q agent
        for unit in kubelet agent; do
            systemctl stop $unit
            while systemctl is-active -q $unit; do sleep 1; done
        done
        {TEARDOWN}"""

    run = mountgate.check("--setup-cmd", RUN, "--teardown-cmd", script, "-k", CONTROL)

    assert run.status == 0, run.text
