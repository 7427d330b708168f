"""The pure judge of a volume's states, and the recognition of secrets."""

import base64
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mountgate.node.observe.files import RegularFile
from mountgate.node.secrets.needles import Needles, telltale
from mountgate.pods.payloads import faults_at_rest, faults_midway, granted
from mountgate.writer.evidence import Course, absent
from mountgate.writer.hazards import Update
from tools.extend_table import UPDATES


def payload(**values):
    return {name: RegularFile(data, 0o644) for name, data in values.items()}


OLD = payload(a=b"a0", b=b"b0", same=b"s", gone=b"g")
NEW = payload(a=b"a1", b=b"b1", same=b"s", added=b"n")
KEPT_OLD, KEPT_NEW = ({key: each[key] for key in ("a", "b", "same")} for each in (OLD, NEW))


@pytest.mark.parametrize(
    ("found", "fault"),
    [
        (OLD, None),
        (NEW, None),
        (KEPT_OLD, None),
        (KEPT_NEW | {"gone": "a dangling link"}, None),
        (OLD | {"added": "a dangling link"}, None),
        (payload(a=b"a0", b=b"b0"), "same is missing"),
        (OLD | {"b": "unreadable (EACCES)"}, "b is unreadable (EACCES)"),
        (OLD | payload(a=b"a1"), "a is new while b is still old"),
        (OLD | payload(added=b"n"), "added is new while a is still old"),
        (NEW | payload(gone=b"g"), "a is new while gone is still old"),
        (OLD | payload(a=b"a"), "a holds neither the old nor the new value: its size is 1"),
        (NEW | {"a": RegularFile(b"a1", 0o600)}, "a has mode 0600, not 0644"),
        (NEW | {"a": RegularFile(b"a1", 0o644, group=7)}, "a is in group 7, not 0"),
        (NEW | {"a": RegularFile(b"a1", 0o644, owner=7)}, "a belongs to user 7, not 0"),
    ],
)
def test_state_between_two_payloads(found, fault):
    assert next(map(" ".join, faults_midway(OLD, NEW, found)), None) == fault


def test_at_rest_nothing_may_lack_or_dangle():
    assert not [*faults_at_rest(NEW, NEW)]
    assert [*map(" ".join, faults_at_rest(NEW, KEPT_NEW | {"gone": "a dangling link"}))] == [
        "added is missing",
        "gone should be gone, but is a dangling link",
    ]


def test_group_zero_is_a_group():
    assert granted({"a": RegularFile(b"", 0o100)}, 0) == {"a": RegularFile(b"", 0o540)}


def test_every_row_changes_something_and_fits_in_an_object():
    assert UPDATES.rows()
    for id, update in UPDATES.rows().items():
        versions = [update.asked(number) for number in range(3)]
        assert versions[0] != versions[1] != versions[2], id
        assert sum(len(file.data) for file in versions[1].values()) <= 1 << 20, id
        assert all(telltale(f.data) for each in versions for f in each.values() if f.data), id


@settings(derandomize=True, database=None)
@given(st.binary(max_size=100), st.binary(max_size=100))
def test_secret_is_recognised_wherever_it_lies_in_base64(before, after):
    secret = b"password-7?>>?-of-the-app"
    needles = Needles([secret])

    for encode in (bytes, base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes):
        assert needles.are_in(encode(before + secret + after))
        assert not needles.are_in(encode(before + secret.replace(b"7", b"8") + after))


@pytest.mark.parametrize("value", [b"0", b"certificate", b"administrator", bytes(range(256))])
def test_value_that_could_occur_by_chance_is_not_looked_for(value):
    assert telltale(value) is None


def _course(update):
    """What the update's payloads would show, with nothing mounted and nothing interrupted."""
    payloads = (update.asked(0), update.asked(1))
    return Course(*payloads, update.kind, update.fs_group, update.length(10), "", False, (), ())


def test_any_two_dimensions_can_be_combined_and_the_payloads_show_both():
    unseen = {*Update.dimensions["interruption"], *Update.dimensions["mount"], "root-stranger"}

    for one, other in itertools.combinations(Update.dimensions.values(), 2):
        for pair in itertools.product(one, other):
            update = Update.named(*pair)
            assert {*absent(update, _course(update))} <= unseen, pair


def test_plainer_update_is_no_evidence_of_a_hazard():
    for name, hazard in Update.hazards.items():
        plainer = Update.named(*filter(None, [hazard.simpler]))
        if name == "root-stranger":
            plainer = plainer.plus(["group-mode"])
        assert absent([name], _course(plainer)) == [name]
