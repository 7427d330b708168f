"""Where the suite's data is."""

from pathlib import Path

PACKAGE = Path(__file__).parent

# A wheel carries the suite inside the package; a clone has it at the top level.
SUITE = PACKAGE / "_suite" if (PACKAGE / "_suite").is_dir() else PACKAGE.parent
