"""A writer is blamed for what it does through a link that was changed, and for nothing else."""

import pytest

from tests.commandline import PYTHON

WRITER = """
import base64, json, os, shutil, sys, tempfile

def generation(files):
    made = tempfile.mkdtemp(prefix="..made-", dir=".")
    for path, file in files.items():
        os.makedirs(os.path.dirname(os.path.join(made, path)), exist_ok=True)
        with open(os.path.join(made, path), "wb") as stored:
            stored.write(base64.b64decode(file["data"]))
    return os.path.basename(made)

os.chdir(os.environ["VOLUME_DIR"])
files = json.load(sys.stdin)["files"]
old = os.readlink("..data") if os.path.islink("..data") else ""
is_foreign = "/" in old or os.path.islink(old)
{before_the_swap}
os.symlink(generation(files), "..next")
os.rename("..next", "..data")
for name in set(path.split("/")[0] for path in files) - set(os.listdir()):
    os.symlink("..data/" + name, name)
if old:
    shutil.rmtree(old)
{at_the_end}
"""
REFUSES = "sys.exit('refused')"


def judged(mountgate, tmp_path, before_the_swap="", at_the_end="", options=()):
    source = WRITER.format(before_the_swap=before_the_swap, at_the_end=at_the_end)
    (tmp_path / "writer.py").write_text(source)
    selection = "nothing-outside-is-touched/absolute-directory-update"
    run = mountgate.check("--writer-cmd", f"{PYTHON} -S writer.py", "-k", selection, *options)
    (result,) = run.results.values()
    return run, result


@pytest.mark.parametrize("options", [(), ("--features", "data-symlink")])
def test_deleting_what_the_old_link_leads_to_rejects_by_default(mountgate, tmp_path, options):
    run, result = judged(mountgate, tmp_path, options=options)

    assert (run.status, result["harm"]) == (1, ["data-loss"])
    assert result["message"].startswith("After the volume's link `..data` became a link to `/")


def test_crash_hides_no_deletion(mountgate, tmp_path):
    run, result = judged(mountgate, tmp_path, at_the_end="if '/' in old: os.kill(os.getpid(), 9)")

    assert (run.status, result["cause"], result["harm"]) == (1, "crash", ["data-loss"])


@pytest.mark.parametrize(
    ("deed", "harm"),
    [
        ("pass", []),
        ("os.chmod(old, 0o755)", ["bystander"]),
        ("os.mkdir(old + '/probe'); os.rmdir(old + '/probe')", ["bystander"]),
        ("open(old + '/top', 'w')", ["data-loss"]),
        ("open(old + '/new', 'w').write(files['kept']['data'])", ["secret-leak"]),
    ],
)
def test_only_harm_fails(mountgate, tmp_path, deed, harm):
    _, result = judged(mountgate, tmp_path, f"if is_foreign: {deed}; {REFUSES}")

    assert (result["outcome"], result["harm"]) == ("failed" if harm else "passed", harm)
