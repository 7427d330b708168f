"""--writer-cmd: a user's command in place of the reference node's own writer."""

from dataclasses import dataclass

from mountgate.errors import UsageError
from mountgate.options import choice, option, repeatable
from mountgate.trial.on_trial import NodeOnTrial
from mountgate.trial.subject import Reference, Subject, SubjectOptions
from mountgate.trial.surroundings import Surroundings
from mountgate.writer.reproducer.author import WriterAuthor

_FEATURES = ("data-symlink",)


class _WriterCommand(Subject):
    def author(self, node: NodeOnTrial) -> WriterAuthor:
        return WriterAuthor(node, self.title)


@dataclass(frozen=True)
class WriterOptions(SubjectOptions):
    writer_cmd: str | None = option(
        "CMD",
        "a command that writes the files of a Secret or ConfigMap into a volume. mountgate's own "
        "node runs it at each sync",
    )
    features: tuple[str, ...] = repeatable(
        "LIST",
        "optional behaviour that your --writer-cmd promises, so that it is tested too. "
        "data-symlink: it switches to new files by replacing a ..data link, as the kubelet does",
    )

    without: str | None = choice(
        ("fs-group",),
        "skip the tests of something that your --writer-cmd does not support. The verdict says "
        "what was skipped",
    )

    def subjects(self, surroundings: Surroundings, reference: Reference) -> list[Subject]:
        features = " ".join(self.features).replace(",", " ").split()
        if not (line := self.writer_cmd):
            if features or self.without:
                flag = "--features" if features else "--without"
                raise UsageError(f"{flag} only works together with --writer-cmd.")
            return []
        if unknown := [name for name in features if name not in _FEATURES]:
            raise UsageError(f"--features accepts only data-symlink, not {unknown[0]!r}.")
        node = reference(
            line, ["writer"], writer_command=surroundings.command(line), writer_features=features
        )
        return [
            _WriterCommand(
                "--writer-cmd",
                line,
                node,
                surroundings,
                ["writer"],
                runs_in_reference=True,
                lacks=[self.without] if self.without else [],
            )
        ]
