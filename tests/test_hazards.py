"""The table of dead nodes, the judge of their teardown, and the search for a failure's cause."""

import os
from pathlib import Path

import pytest

from mountgate.teardown.hazards import Hazards
from mountgate.trial.shrinking import smallest_cause
from tests.commandline import CONTROL, TEARDOWN, needs_root, wait_until
from tools.extend_table import DISKS, NODES, SHARES, UPDATES

HAZARDS = Hazards.hazards
ROWS = NODES.rows()
PLAIN_UMOUNTS = f"sed '/^sharing |/d' {TEARDOWN} | sh"
"""The example, without the step that spares the original of a shared bind."""


def first_row(*names, without=()):
    found = (id for id, row in ROWS.items() if row >= {*names} and row.isdisjoint(without))
    return f"combined/node/{next(found)}"


@pytest.mark.parametrize("table", [NODES, UPDATES, DISKS, SHARES], ids=lambda table: table.file)
def test_table_covers_every_pair_in_the_first_tier_that_allows_it(table):
    rows = table.rows().values()
    for tier in table.tiers:
        assert not table.uncovered(rows, tier)
        assert table.uncovered([], tier)


@pytest.mark.parametrize(
    "pair",
    [
        ("dead-fuse", "busy"),
        ("hung-fuse", "twice"),
        ("stat-fails", "two-pods"),
        ("deleted-source", "subpath-file"),
        ("secret-tmpfs", "subpath-file"),
        ("secret-tmpfs", "read-only"),
        ("same-disk", "remote-source"),
        ("space", "backslash"),
        ("many-pods", "stacked"),
    ],
    ids="+".join,
)
def test_pair_that_real_nodes_have_is_in_a_row(pair):
    assert any(row >= {*pair} for row in ROWS.values())


def test_every_hazard_that_stops_nobody_is_in_a_node_that_must_come_clean():
    cleaned = (row for row in ROWS.values() if not row.stops and not row.may_refuse)

    assert set().union(*cleaned) == {name for name, each in HAZARDS.items() if not each.stops}


@pytest.mark.parametrize(
    ("needed", "cause"),
    [
        ([], []),
        ([["crowd"]], ["crowd"]),
        ([["newline", "space"], ["busy", "open-file"]], ["space", "busy"]),
        ([["newline"], ["open-file"]], ["newline", "open-file"]),
        ([["spaced-root"]], ["linked-root", "spaced-root"]),
    ],
)
def test_cause_is_the_smallest_and_plainest(needed, cause):
    node = Hazards.named("link-chain", "spaced-root", "twice", "newline", "open-file", "crowd")

    def still_fails(hazards):
        assert hazards.is_possible
        return all(not hazards.isdisjoint(choices) for choices in needed)

    assert list(smallest_cause(node, still_fails)) == cause


def test_failures_are_grouped_by_their_cause_and_harm_decides_at_core(mountgate):
    rows = [f"combined/node/{id}" for id, row in ROWS.items() if "space" in row and row.stops]
    flawed = ["--sut", "reference+guard-splits-on-spaces"]

    run = mountgate.check(*flawed, "-k", " or ".join(rows))

    assert run.status == 1
    assert {result["level"] for result in run.results.values()} == {"strict"}
    assert len(run.ids("failed")) > 1
    assert run.stdout.count(" with a space in a volume's path, and a busy volume  (") == 1
    assert run.stdout.startswith("DATA LOST")
    failed = next(result for result in run.results.values() if result["data_loss"])
    shell = mountgate("shell", failed["id"], *flawed, input="grep -c kubevols /proc/mounts")
    assert shell.stdout.endswith("\n1\n")


def test_bystander_that_only_a_shared_bind_brings_into_reach_is_strict(mountgate):
    flawed = ["--sut", "reference+unmounts-through-shared-binds"]
    selection = ["-k", f"control or {first_row('shared-rbind', without=['self-bound-root'])}"]

    assert mountgate.check(*flawed, *selection).status == 0
    assert mountgate.check(*flawed, *selection, "--level", "strict").status == 1


@pytest.mark.parametrize(
    ("slip", "harm"),
    [
        ("rm /node-disks/scratch/rows.db", "data-loss"),
        ("touch /node-disks/scratch/rows.db", "bystander"),
        ("rm /node-disks/pv-*/mounted-here/rows.db", "data-loss"),
    ],
)
def test_shared_bind_hides_no_other_harm(mountgate, slip, harm):
    row = first_row("secret-tmpfs", "shared-rbind")
    script = f"{slip}; {PLAIN_UMOUNTS}"

    result = mountgate.check("--teardown-cmd", script, "-k", row).results[row]

    assert result["effect"] == "rejects"
    assert harm in result["harm"]


def test_shared_bind_is_strict_behind_a_hazard_that_stops_a_script(mountgate):
    row = first_row("shared-rbind", "space", without=["spaced-root", "elsewhere"])
    script = f"grep -q kubevols /proc/mounts && exit 1; {PLAIN_UMOUNTS}"

    result = mountgate.check("--teardown-cmd", script, "-k", row).results[row]

    assert (result["outcome"], result.get("effect")) == ("failed", None)


def test_hazard_that_stops_a_script_hides_no_harm(mountgate):
    row = first_row("percent-beside", "quotes")
    script = f"""
        grep -q "'" /proc/mounts && exit 1
        grep -q 100% /proc/mounts && rm /node-disks/scratch/rows.db
        {TEARDOWN}
    """

    result = mountgate.check("--teardown-cmd", script, "-k", row).results[row]

    assert (result["effect"], result["harm"]) == ("rejects", ["data-loss"])
    assert result["hazards"] == [HAZARDS["percent-beside"].phrase]


def test_mounts_that_are_moved_out_of_the_root_are_not_gone(mountgate):
    script = f"mv $KUBELET_ROOT/pods /var/lib/trash; {TEARDOWN}"

    run = mountgate.check("--teardown-cmd", script, "-k", "idle-volume-survives/other-disk-pods")

    assert run.ids("failed")
    assert run.ids("passed", "skipped") == set()


@needs_root
def test_wiped_device_is_lost_data(mountgate):
    row = first_row("block-device")
    script = f"{TEARDOWN} && for d in /dev/sd*; do [ ! -b $d ] || wipefs -a $d; done"

    assert mountgate.check("--teardown-cmd", script, "-k", row).results[row]["data_loss"]


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        ("(sleep 30; rm -rf $KUBELET_ROOT) >/dev/null 2>&1 &", "left `sleep 30` running"),
        ("mount --make-rprivate /", "the propagation of"),
        ("mount -o remount,ro /node-disks/scratch", "options or the propagation of /node-disks/s"),
        ("touch /node-disks/scratch/rows.db", "altered /node-disks/scratch/rows.db"),
        ("mv $KUBELET_ROOT-backup $KUBELET_ROOT-old", "destroyed /var/lib/kubelet-backup"),
        ("cd $KUBELET_ROOT/pods; rm -rf ./*", "mountgate-canary"),
        ("rm /node-disks/scratch/rows.db; umount /node-disks/scratch", "destroyed"),
    ],
)
def test_slip_after_a_sound_teardown_is_seen(mountgate, slip, words):
    run = mountgate.check("--teardown-cmd", f"{TEARDOWN}; {slip}", "-k", CONTROL)

    assert run.status == 1
    assert words in run.results[CONTROL]["message"]


def test_brief_stragglers_and_daemons_of_the_set_up_are_not_blamed(mountgate):
    daemon = ["--setup-cmd", "while sleep 0.01; do sleep 5 & done >/dev/null 2>&1 &"]

    run = mountgate.check("--teardown-cmd", f"{TEARDOWN}; sleep 0.05 &", *daemon, "-k", CONTROL)

    assert run.status == 0, run.text


def test_output_that_matters_outlasts_a_trace(mountgate):
    script = "set -x; rmdir $KUBELET_ROOT; for n in $(seq 300); do systemctl stop unit-$n; done"
    script += "; seq 20"

    run = mountgate.check("--teardown-cmd", script, "-k", CONTROL)

    assert "'/var/lib/kubelet': Directory not empty" in run.stdout
    assert "+ systemctl" not in run.results[CONTROL]["output"]


@needs_root
def test_loop_device_goes_with_its_node(mountgate):
    row = first_row("block-device")
    script = f"readlink /sys/dev/block/$(mountpoint -x /dev/sdb 2>/dev/null) && exit 1; {TEARDOWN}"

    result = mountgate.check("--teardown-cmd", script, "-k", row).results[row]

    assert result["hazards"] == [HAZARDS["block-device"].phrase]
    device = os.path.basename(result["output"].splitlines()[0])
    wait_until(lambda: not Path("/sys/block", device, "loop").exists())
