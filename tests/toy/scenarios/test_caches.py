from pathlib import Path

import pytest
from mountgate.toy.caches import Cache, Caches

from mountgate.harness import scenario, variants


@pytest.fixture
def caches(trial):
    return Caches(trial)


@scenario(profile="toy", level="core")
@variants(hazards=Cache.table(Path(__file__).with_name("caches.tsv").read_text()))
def test_is_emptied(caches, hazards):
    """The cache is emptied, and nothing else is."""
    caches.judge(*hazards)
