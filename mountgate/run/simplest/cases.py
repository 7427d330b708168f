"""The simplest case of each profile. A program that fails it would fail the rest for one reason."""

from collections.abc import Iterable

from mountgate.trial.subject import Subject
from mountgate.verdict.results import CONTROL, Result

CASES = {
    CONTROL: "one idle tmpfs under the kubelet root",
    "content/one-key-arrives": "a Secret with one key",
    "csi-pods/volume-comes-and-goes-with-its-pod/inline": "one pod with an inline volume",
    "csi-pods/volume-comes-and-goes-with-its-pod/persistent": "one pod with a persistent volume",
    "csi-disk-raw/device-comes-and-goes-with-its-pod/raw": "one pod with a raw block volume",
}
"""What each has on its node, by id."""


def can_stop(subject: Subject, profile: str) -> bool:
    """A model is there to fail, and a whole node may be sound in its other profiles."""
    return not subject.is_builtin and [*(subject.profiles or ())] == [profile]


def hopeless(results: Iterable[Result]) -> list[Result]:
    """Of these simplest cases, return the failures in each profile that has passed none.

    A plugin has one for each kind of volume, and if one kind works there is more to learn.
    """
    results = list(results)
    working = {result.profile for result in results if result.outcome == "passed"}
    failed = (result for result in results if result.is_failure or result.outcome == "error")
    return [result for result in failed if result.profile not in working]
