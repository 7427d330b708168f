"""Drop from a case what its fault may not need. Only a run of the script can tell.

Only whole lives of pods and whole volumes are dropped. Without a single call, such as a stage, a
sign could show for the wrong reason, and with a sound plugin too.
"""

from collections.abc import Collection, Iterator, Sequence

from mountgate.csi import journal, messages, pod_directories
from mountgate.csi.node_with_volumes import NodeWithVolumes
from mountgate.csi.reproducer.history import Call, Case, Step, last_call
from mountgate.csi.signs import DiskOf, ImageOf
from mountgate.node.planting import operations as op
from mountgate.node.sandbox.layout import PRIVATE

_MAKING_A_VOLUME = (messages.CreateVolume, messages.ControllerPublishVolume)
_NOT_ACTS = (journal.Seen, journal.Finished, journal.Counted, journal.AtRest)


def mentions(step: Step, texts: Collection[str]) -> bool:
    shown = repr(step)
    return any(text in shown or repr(text)[1:-1] in shown for text in texts if text)


def _makes_volume(step: Step) -> bool:
    if isinstance(step, Call):
        return isinstance(step.request, _MAKING_A_VOLUME)
    return isinstance(step, journal.NewDisk | journal.Cloned)


def _episodes(steps: Sequence[Step]) -> list[list[Step]]:
    """Cut where the node was at rest. The first has what was there before any volume."""
    episodes: list[list[Step]] = [[]]
    for step in steps:
        if isinstance(step, journal.AtRest):
            episodes.append([])
        else:
            episodes[-1].append(step)
    while len(episodes) > 1 and not last_call(episodes[-1]):
        last = episodes.pop()
        episodes[-1] += last
    return episodes


class Selection:
    def __init__(self, csi: NodeWithVolumes, case: Case) -> None:
        self._csi, self._case, self._sign = csi, case, case.sign
        self._named = [
            word.handle if isinstance(word, DiskOf | ImageOf) else word
            for word in case.sign.words
            if not isinstance(word, int)
        ]
        self._steps = [step for step in case.steps if not self._is_idle(step)]

    def _is_idle(self, step: Step) -> bool:
        """Tell whether it is mountgate's own business, or a bystander that came to no harm."""
        if not isinstance(step, op.Operation):
            return False
        path = str(getattr(step, "path", ""))
        if path.startswith(PRIVATE) or (
            isinstance(step, op.Remove) and path == self._csi.root.path
        ):
            return True
        return any(
            path.startswith(paths) and not any(word.startswith(paths) for word in self._named)
            for paths in self._csi.bystanders
        )

    def shortest_first(self) -> Iterator[Case]:
        for count, is_alone in ((1, True), (2, True), (3, False)):
            steps = self._of_last_episodes(count)
            steps = self._without_other_volumes(steps) if is_alone else steps
            steps = [step for step in steps if not _is_record(step)]
            if count == 1 and (staged := self._until_staged(steps)):
                yield self._case._replace(steps=staged)
            yield self._case._replace(steps=steps)
        yield self._case._replace(steps=self._steps)

    def _until_staged(self, steps: list[Step]) -> list[Step]:
        """A disk is most often harmed by the stage, although it is looked at after the publish."""
        calls = [(at, step.request) for at, step in enumerate(steps) if isinstance(step, Call)]
        last_two = [type(request) for _, request in calls[-2:]]
        is_on_disk = self._sign.is_direct and any(isinstance(w, DiskOf) for w in self._sign.words)
        if not is_on_disk or last_two != [messages.NodeStageVolume, messages.NodePublishVolume]:
            return []
        end = calls[-2][0] + 1
        later = [step for step in steps[end:] if not isinstance(step, Call | op.Operation)]
        is_changed = any(isinstance(step, journal.WroteBlock) for step in later)
        is_planted = any(mentions(step, [self._sign.planted]) for step in steps[:end])
        return steps[:end] + later if is_planted and not is_changed else []

    def _of_last_episodes(self, count: int) -> list[Step]:
        """Keep also those that have planted what is looked for, or that have the same pods."""
        episodes = _episodes(self._steps)
        targets = [use.target for use in self._csi.publications]
        last = [step for episode in episodes[-count:] for step in episode]
        wanted = [each for each in targets if any(mentions(step, [each]) for step in last)]
        planted = [self._sign.planted]
        first = next((e for e in episodes if any(mentions(step, planted) for step in e)), None)
        counts = [at for at, e in enumerate(episodes) if any(map(_is_count, e))]
        since = (
            counts[-1] if self._sign.baseline_at == "count" and counts else len(episodes) - count
        )
        kept: list[Step] = []
        for at, episode in enumerate(episodes):
            is_kept = at >= since or any(mentions(step, wanted) for step in episode)
            if is_kept or (episode is first and self._is_planted_by_pod(episode)):
                kept += episode
            else:
                kept += [step for step in episode if self._lasts(step)]
        return _without_unused_volumes(kept)

    def _is_planted_by_pod(self, episode: list[Step]) -> bool:
        found = next(step for step in episode if mentions(step, [self._sign.planted]))
        return not _makes_volume(found)

    def _lasts(self, step: Step) -> bool:
        """Tell whether later episodes build on it: a new volume, or the layout of the node."""
        if _makes_volume(step):
            return True
        is_layout = isinstance(step, op.Operation) and not isinstance(step, op.Remove)
        return is_layout and not mentions(step, ["/pods/0000", f"{self._csi.root.path}/plugins"])

    def _without_other_volumes(self, steps: list[Step]) -> list[Step]:
        paths: dict[str, list[str]] = {}
        for use in self._csi.publications:
            own = paths.setdefault(use.requests.volume_id, [])
            own += [use.requests.target.removesuffix("/mount"), use.requests.place_to_stage]
            own += [f"{use.requests.place_to_stage.rpartition('/')[0]}/vol_data.json"]
            if use.requests.source.is_raw:
                own.append(f"/{use.requests.name}'")
                own.append(f"/{use.requests.name}/")
        involved = {call.volume_id for call in [last_call(steps)] if call} | {*self._named}
        for volume_id, own in paths.items():
            is_named = any(path in word for path in own for word in self._named)
            planting = (s for s in steps if mentions(s, [self._sign.planted]))
            if is_named or any(mentions(step, own) for step in planting):
                involved.add(volume_id)
        involved |= {
            s.source for s in steps if isinstance(s, journal.Cloned) and s.handle in involved
        }
        foreign = [path for each, own in paths.items() if each not in involved for path in own]

        def is_foreign(step: Step) -> bool:
            volume_id = step.volume_id if isinstance(step, Call) else getattr(step, "handle", "")
            if volume_id:
                return volume_id not in involved
            return isinstance(step, op.Operation) and mentions(step, foreign)

        return [step for step in steps if not is_foreign(step)]


def _is_count(step: Step) -> bool:
    return isinstance(step, journal.Counted)


def _is_record(step: Step) -> bool:
    """The kubelet's vol_data.json, which few plugins read."""
    return isinstance(step, op.WriteFile) and step.path.endswith(pod_directories.VOLUME_DATA)


def _without_unused_volumes(steps: list[Step]) -> list[Step]:
    used: set[str] = set()
    kept: list[Step] = []
    for step in reversed(steps):
        volume_id = step.volume_id if isinstance(step, Call) else getattr(step, "handle", "")
        is_last = not kept or all(isinstance(each, _NOT_ACTS) for each in kept)
        if not _makes_volume(step) or volume_id in used or is_last:
            used |= {volume_id, step.source if isinstance(step, journal.Cloned) else ""}
            kept.append(step)
    return kept[::-1]
