"""The names of images."""

from typing import NamedTuple, Self

HUB = "docker.io"


class ImageReference(NamedTuple):
    repository: str
    tag: str
    digest: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Spell out what a runtime would add: `nginx` is docker.io/library/nginx:latest."""
        name, _, digest = text.partition("@")
        repository, colon, tag = name.rpartition(":")
        if not colon or "/" in tag:
            repository, tag = name, "" if digest else "latest"
        # Podman puts `localhost/` before the name of an image that it has built.
        for prefix in ("localhost/", f"{HUB}/", f"index.{HUB}/", f"registry-1.{HUB}/"):
            repository = repository.removeprefix(prefix)
        host, slash, _ = repository.partition("/")
        if not slash:
            repository = f"{HUB}/library/{repository}"
        elif "." not in host and ":" not in host:
            repository = f"{HUB}/{repository}"
        return cls(repository, tag, digest)

    @property
    def last_name(self) -> str:
        return self.repository.rpartition("/")[2]
