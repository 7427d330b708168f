"""Remember the secrets that a CSI plugin is sent, and find where it has let them out."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mountgate.csi import publications, signs
from mountgate.csi.journal import Journal
from mountgate.csi.plugin import Plugin
from mountgate.csi.requests import TOKEN
from mountgate.csi.source import CsiSource
from mountgate.errors import SecretLeak, Unavailable
from mountgate.node.observe import written
from mountgate.node.secrets.needles import SHORTEST, Needles, could_be_chance, parts_of, telltale
from mountgate.text import first_of

_SEARCHABLE = "a secret that can be searched for"


class _Wanted(NamedTuple):
    key: str
    """Empty if the value is only a part of one of mountgate's own."""
    is_telling: bool = True
    """Otherwise the plugin could print it without having read the Secret."""


class _Sighting(NamedTuple):
    place: str
    values: Collection[bytes]
    sign: Callable[[bytes], signs.Sign]
    files: Collection[str] = ()


def _remedy(key: str, problem: str) -> str:
    return (
        f"The value of the Secret's key `{key}` {problem}. Give it a long, random value in "
        f"--csi-volume, or pass --not-secret {key} if it may be logged."
    )


class CsiSecrets:
    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._logs = {"plugin": plugin.printed}
        for supply in plugin.supplies:
            self._logs |= supply.logs()
        self._call = plugin.machine.sandbox.call
        self._exempt = plugin.machine.surroundings.not_secret
        self._wanted: dict[bytes, _Wanted] = {}
        self._too_short: list[str] = []
        self._given: set[str] = set()
        """Files that held a secret before the plugin was sent it, such as a stub's."""
        if plugin.volumes.settings.token_audiences:
            self._look_for({TOKEN.encode(): _Wanted("")})

    def note(self, source: CsiSource) -> None:
        """Take note of the secrets of a volume, before the plugin is sent them."""
        public = f"{replace(source, secrets={})} {self._plugin.volumes.settings}".encode()
        the_users = {value for _, value in self._plugin.volumes.secrets}
        wanted = {}
        for secret in source.secrets.values():
            for key, value in ((k, v.encode()) for k, v in secret.items() if k not in self._exempt):
                if len(value.strip()) < SHORTEST:
                    self._too_short += [key] if value.strip() else []
                    continue
                for part in parts_of(value):
                    wanted[part] = _Wanted(key, not could_be_chance(part) and part not in public)
                if value not in the_users and (part_of_probe := telltale(value)):
                    wanted.setdefault(part_of_probe, _Wanted(""))
        self._look_for(wanted)

    def _look_for(self, wanted: Mapping[bytes, _Wanted]) -> None:
        if new := wanted.keys() - self._wanted.keys():
            self._given |= self._on_node(Needles(new)).keys()
            self._wanted |= wanted
            self._plugin.said.needles = needles = Needles(self._wanted)
            for log in self._logs.values():
                log.look_for(needles)
            if self._plugin.stepping:
                self._plugin.stepping.look_for(needles)

    def _on_node(self, needles: Needles) -> dict[str, set[bytes]]:
        found = self._call(written.holding, needles)
        return {path: values for path, values in found.items() if path not in self._given}

    def copies_of(self, values: Collection[bytes]) -> list[str]:
        """Return the files, on any disk or in memory, that hold one of these values."""
        needles = Needles(values)
        own = self._call(publications.in_own_mounts, self._plugin.pid, needles)
        return [*self._on_node(needles), *own]

    def _sightings(self) -> Iterator[_Sighting]:
        plugin = self._plugin
        for name, log in self._logs.items():
            in_log = partial(signs.printed, file="log")
            yield _Sighting(f"is in the {name}'s log", log.secrets_seen(), in_log)
        yield _Sighting(
            "is in an error message, which the kubelet puts in a pod event",
            plugin.said.seen,
            partial(signs.printed, file="errors"),
        )
        if lying := self._on_node(Needles(self._wanted)):
            lying = {path: lying[path] for path in self._call(publications.on_disk, [*lying])}
        passing = plugin.stepping.secrets_written() if plugin.stepping else {}
        passing = {path: values for path, values in passing.items() if path not in lying}
        for words, found in (("is on a disk", lying), ("was on a disk during a call", passing)):
            if found:
                values = {value for each in found.values() for value in each}
                sign = signs.stored if found is lying else signs.written_to
                yield _Sighting(words, values, partial(sign, path=min(found)), found)

    def assert_kept(self) -> None:
        """Fail if a secret is or was on a disk, in the plugin's log or in an error message."""
        for sighting in self._sightings() if self._wanted else ():
            telling = [value for value in sighting.values if self._wanted[value].is_telling]
            if telling:
                key = self._wanted[max(sorted(telling), key=len)].key
                advice = (
                    f" It is the value of the key `{key}`. If that key is not secret (a user "
                    f"name, for example), pass --not-secret {key}."
                )
                is_the_users = any(key == known for known, _ in self._plugin.volumes.secrets)
                where = f", in {first_of([*sighting.files])}" if sighting.files else ""
                leak = SecretLeak(
                    f"A secret {sighting.place}{where}.{advice if is_the_users else ''}",
                    files=[f"+ {path}" for path in sighting.files],
                )
                sign = sighting.sign(self._whole(min(sorted(telling), key=len)))
                raise Journal(self._plugin.machine.sandbox).shown(sign, leak)

    def _whole(self, part: bytes) -> bytes:
        """A script gets the user's values from its environment, and so must not hold a part."""
        return next((value for _, value in self._plugin.volumes.secrets if part in value), part)

    def require_certainty(self) -> None:
        """End as not run if a value could not be searched for, or may have been seen by chance."""
        for key in self._too_short:
            problem = f"has fewer than {SHORTEST} characters, so it cannot be searched for"
            raise Unavailable("secret", _SEARCHABLE, _remedy(key, problem))
        if all(wanted.is_telling for wanted in self._wanted.values()):
            return
        for sighting in self._sightings():
            for wanted in (self._wanted[value] for value in sorted(sighting.values)):
                if not wanted.is_telling:
                    problem = f"{sighting.place}, but is so ordinary that it may be there by chance"
                    raise Unavailable("secret", _SEARCHABLE, _remedy(wanted.key, problem))
