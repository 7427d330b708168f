import pytest

from mountgate.node.sandbox.client import Sandboxes
from mountgate.node.sandbox.layout import Blueprint
from tests.commandline import TOP, Mountgate

collect_ignore = ["released", "toy"]


@pytest.fixture
def mountgate(tmp_path):
    return Mountgate(tmp_path)


@pytest.fixture(scope="session")
def sandboxes():
    with Sandboxes() as made:
        made.create(Blueprint(modules=("tests.inside",))).close()  # The server keeps the import.
        yield made


@pytest.fixture
def sandbox(sandboxes):
    with sandboxes.create(Blueprint(carried=(str(TOP),))) as made:
        yield made
