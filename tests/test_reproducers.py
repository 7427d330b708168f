"""--reproducers: what is saved, and what a teardown's or a writer's script does."""

import contextlib
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from mountgate.run import reproducer_files
from mountgate.run.config import builtin
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers import Reproducer, own_node, running, shell
from mountgate.trial.reproducers.opening import Finding
from mountgate.trial.reproducers.trimming import fewest
from mountgate.writer.reproducer.composer import Composer
from mountgate.writer.reproducer.history import File, History, Sync
from mountgate.writer.reproducer.looks import growth_stops
from mountgate.writer.reproducer.words import Words
from tests.commandline import CONTROL, PYTHON, TEARDOWN, needs_root

WRITER = f"{PYTHON} -m mountgate.builtin.as_command writer"
BUSY = "data-loss/busy-volume-survives/same-disk-pods-open-file"
TEXTS = ["", "it's", '"$(exit 1)" `x` $HOME', "a\nb\n\n", "-n", "100%s\\n", "é密\u2028", "\udcff1"]


@pytest.fixture(scope="module")
def pool():
    with contextlib.closing(Pool()) as made:
        yield made


def status(pool, text, **variables):
    return own_node.run(pool, builtin("reference"), text, variables).status


def saved(mountgate, *arguments):
    run = mountgate.check(*arguments, "-n0", "--reproducers", "found")
    (path,) = {result["reproducer"] for result in run.results.values()} - {""} or [None]
    assert path, run.text
    text = (mountgate.directory / path).read_text()
    assert text.count("\n") <= 50
    return text


@pytest.mark.parametrize("text", TEXTS)
def test_any_text_stays_text(text):
    line = f"printf %s {shell.quoted(text)}\n{shell.comment(text)}"

    assert subprocess.check_output(["sh", "-c", line]) == os.fsencode(text)


def test_fewest_keeps_only_what_is_needed():
    assert fewest(range(40), lambda kept: {7, 31} <= {*kept}) == [7, 31]


def test_no_file_is_overwritten(tmp_path):
    (tmp_path / "name.sh").write_text("mine")
    finding, script = Finding("claim", "seen\nexit 0", "subject", "6.1"), Reproducer("exit 1\n")

    paths = {reproducer_files.write(finding, script, str(tmp_path), "name") for _ in range(2)}

    assert paths == {str(tmp_path / "name-2.sh")}
    assert (tmp_path / "name.sh").read_text() == "mine"
    assert subprocess.run(["sh", *paths]).returncode == 1


@pytest.mark.parametrize("command", ["check", "explore", "matrix"])
def test_unusable_directory_is_refused_before_the_run(mountgate, command):
    (mountgate.directory / "file").touch()

    run = mountgate(command, "--reproducers", "file")

    assert (run.status, "--reproducers" in run.stderr, run.stdout) == (2, True, "")


DELETES = 'rm -rf "$KUBELET_ROOT"/*'
TEARDOWNS = {
    "mounts left": ("true", CONTROL),
    "data lost on the same disk": (f"{TEARDOWN} || {DELETES} --one-file-system", BUSY),
    "false success": (f"{TEARDOWN}; true", "honesty/busy-mount-is-reported/open-file"),
    "second run": (f'ls "$KUBELET_ROOT/pods" && {TEARDOWN}', "second-run-succeeds"),
    "bystander": (f'umount "$KUBELET_ROOT-data"; {TEARDOWN}', "lookalike-mount-stays/suffix"),
    "link": (f'{TEARDOWN}; rm "$KUBELET_ROOT"', "link-to-root-stays"),
    "other software": (f"rm -rf /opt/acme-*; {TEARDOWN}", CONTROL),
    "printed secret": (f'cat "$KUBELET_ROOT"/pods/*/*/*/*/token; {TEARDOWN}', CONTROL),
    "copied secret": (f'cat "$KUBELET_ROOT"/pods/*/*/*/*/token >$(mktemp); {TEARDOWN}', CONTROL),
    "stack": (f'umount "$KUBELET_ROOT"/pods/*/*/*/*; {DELETES}', "stacked-mounts-are-removed"),
}


@pytest.mark.parametrize(("command", "scenario"), TEARDOWNS.values(), ids=TEARDOWNS)
def test_teardowns_script_tells_faulty_from_sound(mountgate, pool, command, scenario):
    text = saved(mountgate, "--teardown-cmd", command, "-k", scenario)

    assert (status(pool, text), status(pool, text, SUBJECT=TEARDOWN)) == (1, 0)
    assert "node-disks" not in text


@needs_root
def test_script_guards_itself_and_leaves_the_rest_of_the_machine_alone(mountgate, pool):
    text = saved(mountgate, "--teardown-cmd", f"{TEARDOWN} || {DELETES}", "-k", BUSY)
    reference, file = builtin("reference"), shlex.quote(text)
    twice = (
        f"printf %s {file} >/tmp/r.sh; for n in 1 2; do sh /tmp/r.sh; [ $? = 1 ] || exit 9; done"
        "; ! ls -d /var/lib/local-volumes && ! grep reproducer /proc/mounts"
    )

    assert status(pool, text, THROWAWAY="") == 125
    assert status(pool, text, SUBJECT="/no/such/program") == 125
    with running.bare_node(pool, reference) as sandbox:
        assert running.run(sandbox, reference, twice).status == 0


def test_setup_env_stubs_and_odd_text_are_carried(mountgate, pool):
    root, value = "/var/lib/it's $(a) é", "two\nlines '$(exit 1)'"
    command = f'. /run/settings\n[ "$ODD" = {shlex.quote(value)} ] && snap || exec {TEARDOWN}\n$END'
    options = ["--setup-cmd", "echo END=true >/run/settings", "--stub", "snap", "-k", CONTROL]
    options += ["--env", f"ODD={value}", "--env", "HOME", "--kubelet-root", root]

    text = saved(mountgate, "--teardown-cmd", command, *options)

    assert (status(pool, text), status(pool, text, SUBJECT=TEARDOWN)) == (1, 0)
    assert "HOME=" not in text


def test_own_scenario_gets_a_script(mountgate, pool):
    (mountgate.directory / "test_mine.py").write_text(
        "import os\nfrom mountgate.harness import scenario\n"
        "@scenario(profile='teardown', level='core')\ndef test_link(dead_node):\n"
        "    'A link goes.'\n"
        "    dead_node.call(os.symlink, 'nowhere', dead_node.root.real + '/.odd')\n"
        "    dead_node.teardown().assert_clean()\n"
    )

    command = f'umount "$KUBELET_ROOT"/pods/*/*/*/*; {DELETES}'
    text = saved(mountgate, "--teardown-cmd", command, "--scenarios", ".", "-k", "mine/link")

    assert (status(pool, text), status(pool, text, SUBJECT=TEARDOWN)) == (1, 0)


def test_script_that_does_not_show_the_fault_is_not_saved(mountgate):
    only_in_scenarios = f"[ -e /node-disks/scratch ] || {TEARDOWN}"

    run = mountgate.check("--teardown-cmd", only_in_scenarios, "-k", CONTROL, "--reproducers=found")

    assert list((mountgate.directory / "found").iterdir()) == []
    assert re.search(f"{CONTROL}.*did not show the fault", run.report["warnings"][0])


WRITERS = {
    "compares-sizes": "updates/changed-value-arrives/secret",
    "renames-key-by-key": "atomicity/keys-change-together/secret",
    "prunes-foreign-paths": "nested/inner-volume-survives-syncs/native",
    "links-only-on-change": "faults/deleted-key-is-restored/secret",
    "keeps-previous-generation": "leaks/replaced-secret-is-gone/secret",
}


@pytest.mark.parametrize(("flaw", "scenario"), WRITERS.items(), ids=WRITERS)
def test_writers_script_tells_faulty_from_sound(mountgate, pool, flaw, scenario):
    text = saved(mountgate, "--writer-cmd", f"{WRITER} {flaw}", "-k", scenario, "--cycles=2")

    assert (status(pool, text), status(pool, text, SUBJECT=WRITER)) == (1, 0)
    assert ("python3" in text) == (flaw == "renames-key-by-key")


def test_long_run_of_updates_is_a_loop_that_shows_growth(pool):
    syncs = [Sync({"key": File(b"%05d" % number, 0o644)}) for number in range(120)]
    history = History("kubernetes.io~secret", syncs, None, {}, False)
    keeps_each = 'set -- $(cksum); : >"$VOLUME_DIR/..$1"'

    text = Composer(builtin("reference"), keeps_each, history, growth_stops(history)).script().text

    assert (status(pool, text), status(pool, text, SUBJECT='cat >"$VOLUME_DIR/..one"')) == (1, 0)


def test_secrets_values_stay_out_of_a_writers_script():
    values = [b"Hunter2!x\n", b"Hunter2!y\n"]
    syncs = [Sync({"key": File(value, 0o644)}) for value in values]
    words = Words(History("kubernetes.io~secret", syncs, None, {}, False), is_marked=False)

    one, other = map(words.of, syncs)

    assert (one != other, len(one)) == (True, len(other))
    assert "unter" not in one + other


def test_explore_names_the_culprit_and_saves_a_script(mountgate, pool):
    options = ["--teardown-cmd", DELETES, "--examples=1", "--seed=1", "--reproducers=found"]

    run = mountgate.with_report("explore", *options)

    finding = next(each for each in run.report["findings"] if each["harm"])
    text = Path(mountgate.directory, finding["reproducer"]).read_text()
    assert "rm -rf" in " ".join(finding["culprit"])
    assert finding["reproducer"] in run.stdout
    assert (status(pool, text), status(pool, text, SUBJECT=TEARDOWN)) == (1, 0)
