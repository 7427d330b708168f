"""The messages between the harness and a driver: one JSON object a line.

docs/reference/drivers.md is the manual, and schemas/driver.json is generated from this module.
"""

from typing import Annotated, Any, Literal

import msgspec

VERSION = 1
PROFILES = ("writer", "mounts", "teardown")
FIELD_FEATURES = (
    "memory-empty-dir",
    "mount-propagation",
    "recursive-read-only",
    "subpath-expr",
    "tokens",
)
"""Each stands for fields of a pod that only a driver which declares it is sent."""
FEATURES = ("data-symlink", "live-subpath", *FIELD_FEATURES)

Pid = Annotated[int, msgspec.Meta(ge=1)]


class _Request(msgspec.Struct, tag_field="verb", rename="camel", kw_only=True):
    timeout: float = 30.0
    """The seconds that the harness will wait for the reply."""

    @property
    def verb(self) -> str:
        return str(self.__struct_config__.tag)


class Hello(_Request, tag="hello"):
    """Always first. `images` maps image names to read-only root filesystems."""

    protocol: int
    kubelet_root: str
    images: dict[str, str]


class StartNode(_Request, tag="start-node"):
    """Start the node agent, for the first time or after stop-node."""


class StopNode(_Request, tag="stop-node"):
    """Stop the node agent, with SIGKILL if `kill`. Containers and mounts stay."""

    kill: bool = False


class Apply(_Request, tag="apply"):
    """Create or replace Secrets, ConfigMaps and Pods. A pod changes only in its metadata."""

    objects: list[dict[str, Any]]


class Delete(_Request, tag="delete"):
    """Delete objects that were applied."""

    objects: list[dict[str, Any]]


class Sync(_Request, tag="sync"):
    """Reply when a whole cycle is done: volumes written, containers started, old pods gone."""


class FindContainer(_Request, tag="container"):
    """Reply with the `pid` of a running container, or with why it is not running."""

    namespace: str
    pod: str
    container: str


class FindVolume(_Request, tag="volume"):
    """Reply with the `path` of a volume on the node."""

    namespace: str
    pod: str
    volume: str


class RestartContainer(_Request, tag="restart-container"):
    """Replace a container with a new one, in the same pod."""

    namespace: str
    pod: str
    container: str


class Teardown(_Request, tag="teardown"):
    """Clean the kubelet root. `ok` stands for exit status 0."""


class Reset(_Request, tag="reset"):
    """Delete every object, before the next scenario. Sent only to a `reusable` driver."""


Request = (
    Hello
    | StartNode
    | StopNode
    | Apply
    | Delete
    | Sync
    | FindContainer
    | FindVolume
    | RestartContainer
    | Teardown
    | Reset
)


class Greeting(msgspec.Struct, omit_defaults=True):
    """The reply to hello. Unknown profiles and features are ignored."""

    protocol: int
    name: str
    profiles: list[str]
    features: list[str] = []
    cycles: Annotated[int, msgspec.Meta(ge=1)] | None = None
    reusable: bool = False
    logs: list[str] = []


class Reply(msgspec.Struct, omit_defaults=True):
    """The reply to every other verb. `ok: false` without a `problem` is an ordinary refusal."""

    ok: bool
    error: str = ""
    problem: Literal["unsupported", "crash", "not-found", "setup"] | None = None
    pid: Pid | None = None
    path: str | None = None


OK = Reply(ok=True)
