"""--writer-cmd: a user's command in place of the reference node's own writer."""

from dataclasses import dataclass

from mountgate.errors import UsageError
from mountgate.options import choice, option, repeatable
from mountgate.trial.subject import Reference, Subject, SubjectOptions
from mountgate.trial.surroundings import Surroundings

_FEATURES = ("data-symlink",)


@dataclass(frozen=True)
class WriterOptions(SubjectOptions):
    writer_cmd: str | None = option("CMD", "a volume writer, run inside the reference node")
    features: tuple[str, ...] = repeatable(
        "LIST", "optional features of --writer-cmd: data-symlink"
    )

    without: str | None = choice(("fs-group",), "judge --writer-cmd without this, and say so")

    def subjects(self, surroundings: Surroundings, reference: Reference) -> list[Subject]:
        features = " ".join(self.features).replace(",", " ").split()
        if not (line := self.writer_cmd):
            if features or self.without:
                flag = "--features" if features else "--without"
                raise UsageError(f"{flag} describes a --writer-cmd, and none is given.")
            return []
        if unknown := [name for name in features if name not in _FEATURES]:
            raise UsageError(f"--features: a writer can declare data-symlink, not {unknown[0]!r}.")
        node = reference(
            line, ["writer"], writer_command=surroundings.command(line), writer_features=features
        )
        return [
            Subject(
                "--writer-cmd",
                line,
                node,
                surroundings,
                ["writer"],
                runs_in_reference=True,
                lacks=[self.without] if self.without else [],
            )
        ]
