"""Who a container runs as."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from mountgate.commands.replay.images.image import ContainerImage


class ContainerUser(NamedTuple):
    id: int | str
    """0 if nothing tells. It is words if only `runAsNonRoot` does."""
    group: int
    groups: frozenset[int]
    """With its own."""
    is_known: bool

    @classmethod
    def of(cls, security: Mapping[str, Any], image: ContainerImage) -> Self:
        of_image = None if image.files is None else image.default_user()
        user = security.get("runAsUser", of_image)
        is_own = "runAsUser" not in security
        if is_own and not user and security.get("runAsNonRoot"):
            user = "not root"
        group = security.get("runAsGroup", image.default_group(user, is_own))
        groups = {group, *security.get("supplementalGroups", ()), *image.further_groups(user)}
        groups |= {security.get("fsGroup", group)}
        is_known = isinstance(user, int) or (user is None and bool(image.cmd) and not image.user)
        return cls(user or 0, group, frozenset(groups), is_known)

    @property
    def is_root(self) -> bool | None:
        return self.id == 0 if self.is_known or self.id else None
