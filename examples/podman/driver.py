#!/usr/bin/env python3
"""A mountgate driver for the real `podman kube play`. It needs the standard library alone.

    sudo mountgate check --driver examples/podman/driver.py --baseline examples/podman/baseline.json

It translates and reports, and makes up for nothing: podman has no sync, so none is invented.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

STATE = Path("/run/podman-driver")
SETTINGS = {
    "CONTAINERS_CONF": """
        [containers]
        default_sysctls = []
        default_ulimits = []
        [engine]
        cgroup_manager = "cgroupfs"
        events_logger = "file"
        infra_image = "{image}"
    """,
    "CONTAINERS_STORAGE_CONF": f"""
        [storage]
        driver = "vfs"
        graphroot = "/var/lib/containers/storage"
        runroot = "{STATE}/storage"
    """,
}


class Refused(Exception):
    """An ordinary "no" from podman."""


class Crashed(Exception):
    """Reported apart, so that a panic never passes for a correct refusal."""


def podman(*arguments: str, stdin: bytes = b"") -> str:
    command = ["podman", "--log-level=error", *arguments]  # A warning would hide the cause.
    done = subprocess.run(command, input=stdin, capture_output=True)
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip()
        crashed = done.returncode < 0 or complaint.startswith("panic:")
        raise (Crashed if crashed else Refused)(complaint.partition("\n")[0])
    return done.stdout.decode()


class Podman:
    """One method for each verb. What it returns is added to {"ok": true}."""

    def __init__(self) -> None:
        self.objects: dict[tuple[str, str, str], dict] = {}
        self.played: set[str] = set()
        self.errors: dict[str, str] = {}

    def hello(self, request: dict) -> dict:
        ((self.image, self.rootfs),) = request["images"].items()
        STATE.mkdir()
        for variable, text in SETTINGS.items():
            (STATE / variable).write_text(text.replace("{image}", self.image))
            os.environ[variable] = str(STATE / variable)
        name = podman("--version").strip().replace(" version", "")
        return {"protocol": 1, "name": name, "profiles": ["writer", "mounts"]}

    def start_node(self, request: dict) -> None:
        if not (STATE / "image.tar").exists():
            subprocess.run(["tar", "-C", self.rootfs, "-cf", STATE / "image.tar", "."], check=True)
            idle = 'CMD ["/bin/sleep", "86400"]'  # For the pod's infra container.
            podman("import", "--change", idle, str(STATE / "image.tar"), self.image)

    def stop_node(self, request: dict) -> None:
        """There is no daemon to stop."""

    def apply(self, request: dict) -> None:
        self.objects |= {self.key(document): document for document in request["objects"]}

    def delete(self, request: dict) -> None:
        for document in request["objects"]:
            del self.objects[self.key(document)]

    def key(self, document: dict) -> tuple[str, str, str]:
        return document["kind"], document["metadata"]["namespace"], document["metadata"]["name"]

    def sync(self, request: dict) -> None:
        pods = {name: pod for (kind, _, name), pod in self.objects.items() if kind == "Pod"}
        for name in self.played - pods.keys():
            podman("pod", "rm", "--force", "--time=0", name)
            self.played.remove(name)
        for name in pods.keys() - self.played:
            self.play(name, pods[name])

    def play(self, name: str, pod: dict) -> None:
        namespace = pod["metadata"]["namespace"]
        sources = [d for key, d in self.objects.items() if key[0] != "Pod" and key[1] == namespace]
        for volume in pod["spec"]["volumes"]:
            # podman 4.3 panics if this default is not spelt out, and nothing more could be seen.
            volume.get("secret", {}).setdefault("optional", False)
        manifest = "\n---\n".join(map(json.dumps, (*sources, pod)))
        try:
            podman("kube", "play", "--network=none", "--replace", "-", stdin=manifest.encode())
        except Refused as refusal:
            self.errors[name] = str(refusal)
            raise
        self.played.add(name)

    def inspect(self, pod: str, container: str) -> dict:
        if pod not in self.played:
            raise Refused(self.errors.get(pod, "not played"))
        return json.loads(podman("container", "inspect", f"{pod}-{container}"))[0]

    def container(self, request: dict) -> dict:
        state = self.inspect(request["pod"], request["container"])["State"]
        if not state["Running"]:
            raise Refused(state["Error"] or state["Status"])
        return {"pid": state["Pid"]}

    def volume(self, request: dict) -> dict:
        spec = self.objects["Pod", request["namespace"], request["pod"]]["spec"]["containers"][0]
        paths = [m["mountPath"] for m in spec["volumeMounts"] if m["name"] == request["volume"]]
        for mount in self.inspect(request["pod"], spec["name"])["Mounts"]:
            if mount["Destination"] in paths:
                return {"path": mount["Source"]}
        raise Refused("podman did not mount it")

    def restart_container(self, request: dict) -> None:
        # Not `podman restart`: on a busy machine it can return with the container still stopping.
        for step in (["stop", "--time=0"], ["wait"], ["start"]):
            podman(*step, f"{request['pod']}-{request['container']}")


def main() -> None:
    driver = Podman()
    for line in sys.stdin:
        request = json.loads(line)
        method = getattr(driver, request["verb"].replace("-", "_"), None)
        try:
            reply = {"ok": False, "problem": "unsupported"}
            if method:
                reply = {"ok": True} | (method(request) or {})
        except Refused as refusal:
            reply = {"ok": False, "error": str(refusal)}
        except Crashed as crash:
            reply = {"ok": False, "problem": "crash", "error": f"podman crashed: {crash}"}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
