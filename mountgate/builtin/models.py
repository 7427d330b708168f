"""The names that --sut takes. A model is the reference with a named set of flaws."""

from typing import NamedTuple

from mountgate.builtin.flaws import FLAWS
from mountgate.errors import UsageError
from mountgate.trial.driver.protocol import PROFILES


class Model(NamedTuple):
    title: str
    profiles: tuple[str, ...]
    flaws: tuple[str, ...]
    has_fixed_root: bool = False
    """Like kubeadm, its teardown knows one root, and does not follow it elsewhere."""


def _model(name: str, profiles: tuple[str, ...], flaws: str) -> tuple[str, Model]:
    return name, Model(f"{name} (model)", profiles, tuple(flaws.split()), has_fixed_root=True)


MODELS = dict(
    [
        ("reference", Model("reference", (*PROFILES, "csi"), ())),
        _model(
            "kubelet-1.9",
            ("writer", "mounts"),
            """prunes-foreign-paths keeps-orphaned-generations
            links-first-component-only mounts-read-write runtime-makes-mount-points
            binds-subpath-in-volume""",
        ),
        _model(
            "kubeadm-1.12",
            ("teardown",),
            """matches-anywhere leaves-root-unresolved keeps-escapes unmounts-in-table-order
            deletes-regardless hides-errors unmounts-through-shared-binds""",
        ),
        _model("oc-3.10", ("teardown",), "unmounts-nothing hides-errors"),
        _model(
            "kubernetes-1.34",
            PROFILES,
            """removes-mount-point-with-key links-first-component-only keeps-orphaned-generations
            trips-over-type-change ignores-mode-changes
            applies-fs-group-after-staging deletes-through-relative-link
            tears-down-on-failure mount-points-are-directories
            ignores-image-links protects-too-early binds-subpath-in-volume
            trips-over-removed-key keeps-mount-point-type keeps-propagated-mounts
            starts-on-stale-volumes forgets-host-path-subpaths
            remount-drops-flags deletes-through-empty-dir
            sticks-on-volume-data leaves-nested-mounts
            refuses-empty-source splits-table-on-unicode-space
            keeps-escapes unmounts-in-table-order fails-on-any-unmount-error
            ignores-deletion-errors unmounts-through-shared-binds""",
        ),
    ]
)


def find(name: str) -> Model:
    """A model by name. `reference+FLAW` adds flaws to one."""
    base, *added = name.split("+")
    if base not in MODELS:
        raise UsageError(f"--sut: no built-in is named {base!r}. Choose from {', '.join(MODELS)}.")
    if unknown := [flaw for flaw in added if flaw not in FLAWS]:
        raise UsageError(f"--sut: no flaw is named {unknown[0]!r}. See `mountgate list --flaws`.")
    model = MODELS[base]
    if not added:
        return model
    flaws = tuple(dict.fromkeys((*added, *model.flaws)))
    return model._replace(title=f"{name} (model)", flaws=flaws)
