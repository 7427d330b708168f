"""Write a case as a scenario that `--scenarios` runs."""

import hashlib
import re
import textwrap
from pathlib import Path

import yaml

from mountgate import storage
from mountgate.node.planting.roots import Layout
from mountgate.trial.examination import Examination, Questions
from mountgate.trial.examples import Example
from mountgate.trial.search import Search

_LONGEST_NAME = 60
_SHORTEST_RUN = 100

_SOURCE = '''"""Found by `mountgate explore`."""

from mountgate.harness import {imports}


{decorators}
def test_{profile}({parameters}):
{claim}
{body}
'''


class _PlainDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _literal(value: object) -> str:
    """Return Python's own spelling, but with a long run of one character as a product."""
    if isinstance(value, Layout):
        return f"Layout.{value.name}"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, bytes | str) and len(value) >= _SHORTEST_RUN:
        run = len(value) - len(value.lstrip(value[:1]))  # type: ignore[arg-type]
        rest = f" + {value[run:]!r}" if value[run:] else ""
        return f"{value[:1]!r} * {run}{rest}"
    return repr(value)


class Scenario:
    def __init__(self, search: Search, case: Example) -> None:
        self._search, self._case = search, case
        traits = search.traits(case)
        self.cause = search.phrases_of(traits) or ["nothing special"]
        words = "-".join(trait for trait in search.phrases if trait in traits) or "plain"
        words = re.sub(r"[^a-z0-9]+", "-", words.lower())
        if len(words) > _LONGEST_NAME:
            digest = hashlib.sha256(words.encode()).hexdigest()[:6]
            words = f"{words[-_LONGEST_NAME:].partition('-')[2]}-{digest}"
        self._name = f"found-{search.fixture.replace('_', '-')}-{words}"
        self.manifests: dict[str, str] = {}
        """YAML, by the name of its file."""
        self.steps = [
            f"{search.fixture}.{verb}({', '.join(map(self._argument, arguments))})"
            for verb, arguments in search.script(case).steps
        ]

    @property
    def id(self) -> str:
        variant = "-".join(str(value) for _, value in self._case.variants)
        return f"{self._name}/{self._search.profile}/{variant}".rstrip("/")

    @property
    def claim(self) -> str:
        return f"It copes with {', '.join(self.cause)}."

    def examine(self, questions: Questions) -> Examination | None:
        self._search.pool.close()  # A stop may have left its node in the middle of a request.
        return self._search.examine(self._case, questions)

    def _argument(self, value: object) -> str:
        if not isinstance(value, list):
            return _literal(value)
        name = f"{self._name}.{len(self.manifests) + 1}.yaml"
        self.manifests[name] = yaml.dump_all(value, Dumper=_PlainDumper, sort_keys=False)
        return f"manifest({name!r})"

    def source(self) -> str:
        search, variants = self._search, dict(self._case.variants)
        declaration = f"profile={search.profile!r}, level='core'"
        if search.patience != 1:
            declaration += f", patience={search.patience}"
        if needs := search.needs(self._case):
            declaration += f", needs={needs}"
        decorators = [f"@scenario({declaration})"]
        if axes := ", ".join(f"{name}=[{_literal(value)}]" for name, value in variants.items()):
            decorators.append(f"@variants({axes})")
        uses = {"Layout": "root" in variants, "manifest": self.manifests, "variants": variants}
        imports = sorted(["scenario", *(name for name, is_used in uses.items() if is_used)])
        claim = f'"""{self.claim}"""'
        return _SOURCE.format(
            imports=", ".join(imports),
            decorators="\n".join(decorators),
            profile=search.profile,
            parameters=", ".join([search.fixture, *variants]),
            claim=textwrap.fill(claim, 100, initial_indent="    ", subsequent_indent="    "),
            body=textwrap.indent("\n".join(self.steps), "    "),
        )

    def save(self, directory: Path) -> Path:
        """Return its file. One that is there has the same cause, and may have been edited since."""
        path = directory / f"test_{self._name.replace('-', '_')}.py"
        if not path.exists():
            for name, text in (*self.manifests.items(), (path.name, self.source())):
                storage.save(str(directory / name), text)
        return path
