"""The one walker, and the readers that are built on it."""

import os

import pytest

from mountgate.csi import publications
from mountgate.node.observe import files, tree
from mountgate.node.observe.files import NotAFile


@pytest.fixture
def top(tmp_path):
    for path in ("a/deep/file", "b", "..generation/key"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    (tmp_path / "key").symlink_to("..generation/key")
    return str(tmp_path)


def walked(top, **how):
    entries = tree.walk(top, leaves_out=files.is_writers_own, **how)
    return [os.path.relpath(entry, top) for entry in entries]


def test_order_is_by_name(top):
    assert walked(top) == ["a", "a/deep", "a/deep/file", "b", "key"]
    assert walked(top, shallowest_first=True) == ["a", "b", "key", "a/deep", "a/deep/file"]


def test_unopened_path_is_named_and_not_touched(top):
    asked = []

    assert walked(top, enters=asked.append, unopened={f"{top}/a"}) == ["a", "b", "key"]
    assert [entry.name for entry in asked] == ["b", "key"]


def test_only_an_ignored_error_counts_as_an_empty_directory(top):
    assert walked(f"{top}/absent") == []
    with pytest.raises(FileNotFoundError):
        walked(f"{top}/absent", ignored=(PermissionError,))


def test_application_finds_words_for_what_is_no_file(top):
    os.mkfifo(f"{top}/pipe")
    os.makedirs(f"{top}/empty/..hidden")
    os.symlink("absent", f"{top}/dangling")
    os.symlink("circle", f"{top}/circle")

    assert files.visible(top) == {
        "a/deep/file": b"a/deep/file",
        "b": b"b",
        "key": b"..generation/key",
        "pipe": files.SPECIAL_FILE,
        "empty": files.EMPTY_DIRECTORY,
        "dangling": NotAFile("a dangling link"),
        "circle": NotAFile("unreadable (ELOOP)"),
    }
    assert files.visible(f"{top}/empty") == {}
    assert files.visible(f"{top}/b") == {".": b"b"}
    assert files.visible(f"{top}/absent") == {".": NotAFile("no such directory")}


def test_loop_of_links_ends(tmp_path):
    (tmp_path / "again").symlink_to(".")

    found = files.shown(str(tmp_path), deepest=2)

    assert found == {f"{tmp_path}/again/again/again": "a directory"}


def test_published_volume_is_read_without_the_links_that_lead_out(top):
    os.symlink("../b", f"{top}/a/out")
    os.symlink("deep", f"{top}/a/in")

    assert publications.contents(f"{top}/a").keys() == {"deep/file", "in/file"}
