"""One bug is one block, which has all that a stranger needs to fix it."""

import os
import re
import subprocess

import pytest

from mountgate.first_error import first_error
from mountgate.node.kernel import mountinfo
from tests.commandline import CONTROL, TEARDOWN, Mountgate, needs_root, program

TWO_BUGS = """\
root=$(realpath "$KUBELET_ROOT")
[ -d "$root" ] || exit 0
for path in $(mount | awk '{print $3}' | grep "^$root/" | sort -r); do
    umount "$path"
done
find "$root" -mindepth 1 -delete
"""
"""It counts the columns of `mount`, and it deletes although an unmount has failed."""


def blocks(run):
    return re.findall(r"(?m)^(?:DATA LOST|FAILED) .*\n(?:.+\n)+", run.stdout)


@pytest.fixture(scope="module")
def two_bugs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("two-bugs")
    (directory / "reset.sh").write_text(TWO_BUGS)
    selected = "014-tmpfs or 027-read or 006-mounted or 105-mounted or retry-finishes"
    return directory, Mountgate(directory).check(
        *("--teardown-cmd", "sh reset.sh", "--html", "report.html"),
        *("-k", f"{selected} or busy-volume-survives/other-disk-pods"),
    )


def test_each_bug_is_one_block_whatever_it_leads_to(two_bugs):
    _, run = two_bugs
    failed = [run.results[id] for id in run.ids("failed")]

    assert len({tuple(result["hazards"]) for result in failed}) >= 5
    assert sorted(block.partition("  (")[0] for block in blocks(run)) == [
        "DATA LOST with a busy volume",
        "DATA LOST with a volume whose first column in `mount` is empty",
    ]


def test_every_block_has_all_its_rows(two_bugs):
    _, run = two_bugs

    for block in blocks(run):
        for label in ("expected", "culprit", "raw row", "hint", "repeat", "look", "seen in"):
            assert f"\n  {label} " in block
        assert "at reset.sh:6: find" in block
    assert re.search(
        r"raw row  \d+ \d+ 0:\d+ /data /var/lib/kubelet/\S+ .* - ramfs  rw", run.stdout
    )
    assert "target is busy" in run.stdout


def test_claim_lists_no_hazard_that_is_not_the_cause(two_bugs):
    _, run = two_bugs

    assert all("This node has" not in run.results[id]["claim"] for id in run.ids("failed"))


@pytest.mark.examples
def test_page_has_the_causes_at_the_top_with_their_rows_folded(two_bugs):
    from playwright.sync_api import sync_playwright

    directory, run = two_bugs
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.goto((directory / "report.html").as_uri())
        causes = page.locator(".group > summary")

        titles = [text.partition(" (")[0] for text in causes.all_inner_texts()]
        assert titles == [block.partition("  (")[0] for block in blocks(run)]
        assert causes.last.bounding_box()["y"] < page.locator("table").bounding_box()["y"]
        assert page.locator(".group > dl dt:visible", has_text="culprit").count() == 1
        assert page.locator(".rows code:visible").count() == 0
        causes.last.click()
        for fold in page.locator(".rows > summary").all():
            fold.click()
        assert {*page.locator(".rows code:visible").all_inner_texts()} == run.ids("failed")
        browser.close()


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_repeat_is_the_same_command(mountgate, shell):
    command = ": 'it'\\''s \t\r\x1b[2J é\u202e\udcff' $(true) \"\\n\"\n\n  false\n"
    run = mountgate.check("--teardown-cmd", command, "-k", CONTROL)
    printed = re.search(r"(?s)\n  repeat   (.*?)\n  look ", run.stdout)[1]

    show = "mountgate() { printf '%s\\0' \"$@\"; }; "
    words = subprocess.run([shell, "-c", show + printed], capture_output=True).stdout.split(b"\0")

    assert os.fsencode(command) in words
    assert printed == run.results[CONTROL]["repeat"]
    assert "\x1b" not in run.stdout


@pytest.mark.parametrize("noise", [10, 2000, 50000])
def test_first_error_outlasts_any_noise(mountgate, noise):
    command = (
        "echo 'docker: not found'; echo 'mount: /x: Structure needs cleaning'; "
        f"yes 'error: a later one' | head -n {noise}; "
        f"rm -f $KUBELET_ROOT/pods/*/*/*csi/*/mount/rows.db; {TEARDOWN}"
    )
    run = mountgate(
        "check", "--teardown-cmd", command, "-k", "idle-volume-survives/other-disk-pods"
    )

    assert "\n  error    mount: /x: Structure needs cleaning\n" in run.stdout


def test_error_is_found_deep_in_a_long_line():
    line = f'fatal: {{"cmd": "{"x" * 5000}", "stderr": "umount: /x: target is busy."}}'

    assert "umount: /x: target is busy." in first_error(f"+ grep 'not mounted'\n{line}\nmore")


@needs_root
def test_raw_row_is_the_kernels_own(tmp_path):
    script = r"""
        mount -t tmpfs '' "$1" && cd "$1" && mount --make-shared . && mkdir 'a b\c' d e
        mount -t tmpfs '//my share' 'a b\c' && mount --bind d e && rmdir d
        grep -F "$1" /proc/self/mountinfo"""
    command = ["unshare", "--mount", "sh", "-ec", script, "sh", tmp_path]
    text = subprocess.run(command, capture_output=True, check=True).stdout

    assert [mount.row for mount in mountinfo.parse(text)] == text.decode().splitlines()
    assert b"//deleted" in text


def test_call_of_a_stub_is_no_error():
    assert first_error("systemctl reset-failed kubelet (no-op)\nDone") == ""
