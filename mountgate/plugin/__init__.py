"""The pytest side. A conftest.py loads it with `pytest_plugins = ["mountgate.plugin"]`."""

from typing import TYPE_CHECKING

from mountgate.locations import SUITE

if TYPE_CHECKING:
    import pytest

pytest_plugins = [
    "mountgate.plugin.hooks",
    "mountgate.plugin.collection",
    "mountgate.plugin.second_run",
]


def pytest_configure(config: "pytest.Config") -> None:
    """Load the fixtures by path, since a user's own project may have a package of that name."""
    from mountgate.plugin.catalogue import import_file

    for path in sorted((SUITE / "fixtures").glob("[a-z]*.py")):
        config.pluginmanager.register(import_file(path), f"mountgate-fixtures-{path.stem}")
