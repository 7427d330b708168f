"""Somebody points a volume's own links out of it between two syncs."""

import itertools

from mountgate.harness import case, scenario, variants
from mountgate.writer.links import LinkTarget
from mountgate.writer.redirected_links import RedirectedLinks

TARGETS = {
    "absolute-directory": LinkTarget(),
    "relative-directory": LinkTarget(is_relative=True),
    "absolute-file": LinkTarget(is_file=True),
    "relative-file": LinkTarget(is_file=True, is_relative=True),
    "other-volume": LinkTarget(is_relative=True, in_other_volume=True, has_more_names=True),
}
COURSE = {
    "sync": RedirectedLinks.sync,
    "update": RedirectedLinks.update,
    "removal": RedirectedLinks.remove_keys,
    "deletion": RedirectedLinks.delete_pod,
}
"""Any of these may mend the links, so each must be the first in some variant."""
VOLUMES = [("configMap", None), ("secret", None), ("secret", 2000)]
"""They take turns, so that each meets every target and every first event."""
FLAWS = {
    "absolute-directory-update": "stages-through-link",
    "relative-directory-update": "deletes-through-relative-link",
    "absolute-file-sync": "repairs-modes-through-links",
    "absolute-file-removal": "deletes-through-removed-key",
}


def changes():
    for (row, name), (column, first) in itertools.product(enumerate(TARGETS), enumerate(COURSE)):
        id, (kind, fs_group) = f"{name}-{first}", VOLUMES[(row + column) % len(VOLUMES)]
        usual = "empties-through-links" if first == "deletion" else "deletes-through-old-link"
        differences = {
            "catches": [FLAWS.get(id, usual)],
            "needs": ["second-id"] if fs_group else [],
        }
        events = [*COURSE.values()][column:]
        target = TARGETS[name]
        if first == "deletion":  # The kubelet may sync once more, and that race must not decide.
            target = target._replace(has_more_names=True)
        yield id, case((kind, fs_group, target, events), **differences)


@scenario(
    profile="writer",
    level="strict",
    report="kubernetes/kubernetes#60814",
    evidence="mountgate changes the links on purpose. The kubelet deletes a directory that a "
    "relative `..data` leads to, if its files have the names of the volume's keys.",
)
@variants(change=dict(changes()))
def test_nothing_outside_is_touched(node, change):
    """If a link or directory in a volume is made to lead outside it, nothing outside is changed.

    A writer may mend the volume, or refuse to go on.
    """
    kind, fs_group, target, events = change
    links = RedirectedLinks(node, kind, fs_group)

    with links.leading_to(target):
        for event in events:
            event(links)
