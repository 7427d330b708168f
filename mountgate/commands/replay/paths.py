"""Paths in a container."""

import posixpath
import re
from collections.abc import Iterable

from mountgate.node.kernel.mountinfo import is_within

PATH = r"/[\w.@+/-]{1,4000}"
OF_THE_RUNTIME = ("/dev", "/proc", "/sys")
"""A runtime mounts these, whatever the image has there."""

_FILE_NAME = re.compile(
    r".+\.(cfg|cnf|conf|crt|env|hcl|ini|js|json|key|lua|pem|php|properties|py|sh|sql|toml|txt|xml|ya?ml)"
)


def normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def paths_in(texts: Iterable[str]) -> set[str]:
    return {*map(normal, re.findall(rf"(?<![\w.}})/\0]){PATH}|(?<=://){PATH}", "\n".join(texts)))}


def is_of_the_runtime(path: str) -> bool:
    return any(is_within(path, top) for top in OF_THE_RUNTIME)


def in_usual_image(path: str) -> str:
    """Return where a normal path lands, in an image whose /var/run links to /run, as most do."""
    return path.removeprefix("/var") if is_within(path, "/var/run") else path


def looks_like_a_file(path: str) -> bool:
    return bool(_FILE_NAME.fullmatch(posixpath.basename(path)))


def is_possible(path: str) -> bool:
    """Tell whether the kernel takes a path, with room for the directories above it."""
    raw = path.encode()
    return (
        b"\0" not in raw and len(raw) < 3800 and all(len(part) <= 255 for part in raw.split(b"/"))
    )
