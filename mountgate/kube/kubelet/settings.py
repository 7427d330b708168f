"""Configuration that makes the real programs run in a sandbox, and sync only when asked."""

import base64
import json
import os
from collections.abc import Sequence
from pathlib import Path

from mountgate.kube.kubelet.releases import Build
from mountgate.node.kernel import mounts, syscalls
from mountgate.node.sandbox import image

STATE = Path("/run/kubernetes")
CERTIFICATE = STATE / "pki" / "apiserver.crt"
"""The API server signs it itself, and puts the authority in the same file."""
SOCKET = "/run/containerd/containerd.sock"
NODE = "localhost"
PORT = 6443
TOKEN = "only-reachable-inside-the-node"

SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}
"""The kubelet sets these for the whole machine, unless it reads these very values."""

ENVIRONMENT = {"ETCD_UNSUPPORTED_ARCH": "arm64", "GOGC": "400"}
FRUGAL = {
    "GOMAXPROCS": "1",  # Idle threads spin.
    "KUBE_APISERVER_AVOID_NOOP_SSA_TIMESTAMP_UPDATES": "false",  # It compares byte by byte.
}
"""For the programs that are not under test."""
_UNUSED_APIS = (
    *("apps/v1", "autoscaling/v1", "batch/v1", "certificates.k8s.io/v1", "events.k8s.io/v1"),
    *("policy/v1", "rbac.authorization.k8s.io/v1"),
)
"""Setting these up is a third of the API server's start."""
_UNUSED_ADMISSION = (
    "ServiceAccount",
    "StorageObjectInUseProtection",
    "PersistentVolumeClaimResize",
)
"""No controller makes service accounts or removes finalizers, and a claim has no StorageClass."""


def _file(name: str, content: object) -> Path:
    (STATE / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return STATE / name


def fake_sysctls() -> None:
    for name, value in SYSCTLS.items():
        stand_in = _file(name.replace("/", "."), f"{value}\n")
        if os.path.exists(f"/proc/sys/{name}"):
            mounts.bind(stand_in, f"/proc/sys/{name}")


def _signing_key() -> str:
    """A new P-256 key: 32 random bytes in SEC 1's wrapping."""
    der = bytes.fromhex(f"3031020101042000 {os.urandom(31).hex()} a00a06082a8648ce3d030107")
    label = "EC PRIVATE KEY-----"
    return f"-----BEGIN {label}\n{base64.encodebytes(der).decode()}-----END {label}\n"


def containerd(oci_runtime: str | None) -> list[str]:
    # No pod uses this network. Without one, the kubelet asks after it ten times a second.
    (STATE / "cni").mkdir()
    network = {"cniVersion": "0.3.1", "name": "unused", "plugins": [{"type": "loopback"}]}
    _file("cni/unused.conflist", network)
    config = f"""
        version = 2
        root = "{STATE}/containerd"  # On tmpfs, since an overlay cannot have its top on another.
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{image.NAME}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni.conf_dir = "{STATE}/cni"
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options.BinaryName = {json.dumps(oci_runtime or "", ensure_ascii=False)}
    """
    return ["containerd", f"--config={_file('containerd.toml', config)}"]


def _unlisted_directory() -> str:
    """Return a directory for etcd, which reserves 128 MiB for its logs.

    On ramfs that takes no memory. Unmounted, it is not read in each search for stray secrets.
    """
    mounts.disk(path := STATE / "etcd")
    descriptor = os.open(path, os.O_RDONLY)
    syscalls.umount(path, syscalls.MNT_DETACH)
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def etcd(build: Build) -> list[str]:
    return [
        f"{build.directory}/etcd",
        f"--data-dir={_unlisted_directory()}/data",
        "--election-timeout=500",
    ]


def api_server(build: Build, unserved: Sequence[str] = _UNUSED_APIS) -> list[str]:
    key = _file("signing.key", _signing_key())
    tokens = _file("tokens.csv", f"{TOKEN},admin,admin,system:masters\n")
    issuer = [f"--service-account-signing-key-file={key}", "--service-account-issuer=mountgate"]
    lean = [
        "--watch-cache=false",
        "--enable-priority-and-fairness=false",
        f"--runtime-config={','.join(f'{api}=false' for api in unserved)}",
    ]
    return [
        f"{build.directory}/kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--cert-dir={STATE}/pki",
        f"--secure-port={PORT}",
        f"--token-auth-file={tokens}",
        f"--service-account-key-file={key}",
        *(issuer if build.minor >= 20 else []),
        *(lean if build.minor >= 21 else []),  # The first that knows each of those APIs.
        "--allow-privileged",  # For Bidirectional mounts. Such a container only sleeps.
        "--service-cluster-ip-range=10.0.0.0/24",
        # There is no default route.
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--disable-admission-plugins={','.join(_UNUSED_ADMISSION)}",
    ]


def kubeconfig(authority: str = "") -> dict[str, object]:
    trust = (
        {"certificate-authority": authority} if authority else {"insecure-skip-tls-verify": True}
    )
    cluster = {"server": f"https://127.0.0.1:{PORT}", **trust}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "node", "cluster": cluster}],
        "users": [{"name": "node", "user": {"token": TOKEN}}],
        "contexts": [{"name": "node", "context": {"cluster": "node", "user": "node"}}],
        "current-context": "node",
    }


def kubelet(build: Build, root: str) -> list[str]:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        # A sync happens when the driver asks for one, and then reads objects afresh.
        "syncFrequency": "1h",
        "configMapAndSecretChangeDetectionStrategy": "Get",
        "kubeAPIQPS": 1000,
        "kubeAPIBurst": 1000,
        "nodeStatusUpdateFrequency": "5s",
        "nodeStatusReportFrequency": "5m",
        # For kubectl exec. The API server has no certificate for the kubelet, and nothing but the
        # node's own processes can reach the node's loopback.
        "address": "127.0.0.1",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "1Ki"},
        "imageGCHighThresholdPercent": 100,
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        # Given an empty one, containerd copies the host's, which often links into the host's /run.
        "resolvConf": str(_file("resolv.conf", "nameserver 127.0.0.1\n")),
    } | ({"failCgroupV1": False} if build.minor >= 31 else {})
    return [
        f"{build.directory}/kubelet",
        f"--config={_file('kubelet.json', config)}",
        f"--kubeconfig={_file('kubeconfig.json', kubeconfig())}",
        f"--root-dir={root}",
        f"--cert-dir={STATE}/kubelet-pki",
        f"--hostname-override={NODE}",
        f"--container-runtime-endpoint=unix://{SOCKET}",
        *(["--container-runtime=remote"] if build.minor < 24 else []),
        "--v=4",
    ]
