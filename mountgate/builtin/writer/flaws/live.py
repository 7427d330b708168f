"""What several flaws ask about the generation that `..data` leads to."""

import os
from pathlib import Path

from mountgate.builtin.writer.reference import DATA, files_in


def live_generation(volume: Path) -> Path | None:
    return (volume / DATA).resolve() if (volume / DATA).exists() else None


def live_files(volume: Path) -> dict[str, os.DirEntry[str]]:
    return dict(files_in(volume / DATA)) if (volume / DATA).exists() else {}
