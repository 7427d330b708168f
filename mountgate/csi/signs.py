"""How a shell sees each way in which a plugin can fail. A reproducer ends by testing one sign."""

import posixpath
from collections.abc import Collection
from typing import Literal, NamedTuple


class DiskOf(NamedTuple):
    """Stands for the device of a volume's disk."""

    handle: str


class ImageOf(NamedTuple):
    """Stands for the file behind it."""

    handle: str


Word = str | int | DiskOf | ImageOf


class Sign(NamedTuple):
    """`test`, `prepare` and `baseline` are shell, in which `{0}` and so on stand for `words`."""

    what: str
    test: str
    """It succeeds if the fault shows."""
    words: tuple[Word, ...] = ()
    prepare: tuple[str, ...] = ()
    """Comes just before the test."""
    baseline: str = ""
    """Notes what the test compares with."""
    baseline_at: Literal["last-call", "count", "start", "planted"] = "last-call"
    planted: str = ""
    """Some text of the event that has put there what the test looks for."""
    is_direct: bool = False
    """The test means the same, whatever the plugin has answered."""
    programs: tuple[str, ...] = ()


REFUSED = Sign("the plugin refuses the last call", "[ $status != 0 ]")
SILENT = Sign("the plugin does not answer the last call", "[ $status = 68 ]")
DIED = Sign("the plugin has died", "! kill -0 $plugin 2>/dev/null", prepare=("sleep 1",))
NO_START = Sign("the plugin does not start again", "! start")
HOLDER_KILLED = Sign(
    "the process that worked in the volume has been killed",
    "! kill -0 $holder 2>/dev/null",
    prepare=("sleep 0.2",),
    planted="Held(",
    is_direct=True,
)

_COUNT = "$(findmnt -nM {0} | wc -l)"
_ALL_MOUNTS = "$(wc -l </proc/self/mountinfo)"


def _start_of(data: bytes) -> str:
    """Return text that is on one line of a file with this data."""
    lines = data.decode(errors="replace").replace("\0", "\n").replace("\ufffd", "\n").split("\n")
    return max(lines, key=len)


def _search(paths: Collection[str], options: str = "") -> tuple[str, tuple[Word, ...]]:
    """Return what lists the new files near these that hold `{0}`, and the rest of its words."""
    parts = min(paths).split("/")[1:]
    top = "/" + "/".join(parts[: max(1, min(2, len(parts) - 1))])
    depth = "" if len(parts) > 3 else " -maxdepth 1"
    command = (
        f'find {{1}}{depth}{options} -type f -newer $work/csi.proto ! -path "$work/*"'
        " -exec grep -lsF -e {0} {{}} +"
    )
    return f"{command} 2>/dev/null | grep .", (top,)


def not_mounted(path: str, *, is_direct: bool = False) -> Sign:
    return Sign("nothing is mounted there", "! findmnt -M {0}", (path,), is_direct=is_direct)


def mounted(path: str) -> Sign:
    return Sign("this mount is left", "findmnt -M {0}", (path,))


def exists(path: str, what: str = "this file is left") -> Sign:
    return Sign(what, "ls -d {0} 2>/dev/null", (path,))


def files_left(path: str) -> Sign:
    test = "find {0} -mindepth 1 ! -path {1} ! -name vol_data.json 2>/dev/null | grep ."
    return Sign("these files are left", test, (posixpath.dirname(path), path))


def device_left(path: str) -> Sign:
    return Sign("the target is still a block device", "[ -b {0} ]", (path,))


def higher_than(path: str, height: int) -> Sign:
    return Sign("the target has too many mounts", f"[ {_COUNT} -gt {{1}} ]", (path, height))


def stacked(path: str) -> Sign:
    test = f"[ {_COUNT} -gt $before ]"
    return Sign("the last call has added a mount", test, (path,), baseline=f"before={_COUNT}")


def more_mounts(count: int) -> Sign:
    test, baseline = f"[ {_ALL_MOUNTS} -ge $((before + {{0}})) ]", f"before={_ALL_MOUNTS}"
    return Sign("mounts have been added", test, (count,), baseline=baseline, baseline_at="count")


def replaced(path: str) -> Sign:
    return Sign(
        "the target shows another directory than a running container has",
        "! [ {0} -ef $work/container ]",
        (path,),
        baseline="mkdir $work/container; mount --bind --make-private {0} $work/container",
    )


def lacks_option(path: str, option: str) -> Sign:
    test = "! findmnt -no VFS-OPTIONS,FS-OPTIONS -M {0} | tail -n 1 | grep -qw {1}"
    return Sign(f"the target is mounted without `{option}`", test, (path, option))


def other_type(path: str, fstype: str) -> Sign:
    test = "! findmnt -no FSTYPE -M {0} | tail -n 1 | grep -qxF -e {1}"
    return Sign("the target has another filesystem than was asked for", test, (path, fstype))


def closed_to_group(path: str, group: int) -> Sign:
    test = "! stat -c '%g %A' {0} | grep -Eq -e ^{1}' ....rw[xs]' -e 'rw[xt]$'"
    return Sign("the fsGroup cannot write to the volume", test, (path, group))


def not_private(path: str, owner: int) -> Sign:
    test = "! stat -c '%u %a' {0} | grep -q ^{1}' .*0$'"
    what = "a private file has another owner, or is open to all"
    return Sign(what, test, (path, owner), planted=posixpath.basename(path))


def unwritable(path: str) -> Sign:
    return Sign("a pod cannot write to the volume", "! touch {0}/new-file", (path,))


def unreadable(path: str) -> Sign:
    return Sign("a pod cannot read the volume", "! ls {0} >/dev/null", (path,))


def smaller_than(path: str, size: int) -> Sign:
    test = "[ $(($(stat -fc '%b * %S' {0}))) -lt {1} ]"
    return Sign("the filesystem does not fill its disk", test, (path, size))


def wrong_total(size: int) -> Sign:
    total = """awk -F'[^0-9]+' '/"total"/ {{ n = $2 }} /"unit": "1"/ {{ print n; exit }}'"""
    return Sign(
        "the total in that answer is not the size of the volume",
        '[ -n "$total" ] && [ $((total < {0} / 2 || total > {0})) = 1 ]',
        (size,),
        prepare=(f"total=$({total} $work/reply)",),
    )


def lacks_data(path: str, data: bytes) -> Sign:
    text = _start_of(data)
    what = "what a pod had written is gone from the volume"
    return Sign(what, "! grep -qF -e {1} {0}", (path, text), planted=text)


def missing_or_empty(path: str) -> Sign:
    return Sign("a file of the volume is missing or empty", "! [ -s {0} ]", (path,))


def changed_file(path: str, data: bytes) -> Sign:
    what = "a file that was not the plugin's is gone or changed"
    text = _start_of(data)
    return Sign(what, "! grep -qF -e {1} {0}", (path, text), planted=path, is_direct=True)


def nowhere(data: bytes, was_in: Collection[str]) -> Sign:
    search, words = _search(was_in, " ! -path '*/pods/*' ! -path '*/globalmount/*'")
    return Sign(
        "what a pod had written is gone from the node's disks",
        "! copies",
        (_start_of(data), *words),
        baseline=f"copies() {{{{ {search}; }}}}; copies || unsure 'The data is kept elsewhere.'",
        baseline_at="planted",
        planted=_start_of(data),
        is_direct=True,
    )


def copied(value: bytes, paths: Collection[str]) -> Sign:
    search, words = _search(paths)
    text = _start_of(value)
    return Sign("these files still hold what should be gone", search, (text, *words), planted=text)


def stored(value: bytes, path: str) -> Sign:
    search, words = _search([path], " -xdev")
    text = value.decode(errors="surrogateescape")
    return Sign("these files hold the secret", search, (text, *words), planted=text, is_direct=True)


def holds(path: str, value: bytes) -> Sign:
    text = _start_of(value)
    what = "the volume holds what belongs to another pod"
    return Sign(what, "grep -rlsF -e {1} {0}", (path, text), planted=text)


def printed(value: bytes, file: Literal["log", "errors"]) -> Sign:
    what = "the plugin has logged the secret" if file == "log" else "an error holds the secret"
    text = value.decode(errors="surrogateescape")
    return Sign(what, f"grep -qsF -e {{0}} $work/{file}", (text,), planted=text, is_direct=True)


def written_to(value: bytes, path: str) -> Sign:
    text = value.decode(errors="surrogateescape")
    return Sign(
        "the plugin has written the secret to this file",
        "grep -F -e {0} $work/trace | grep -o '<'{1}'/[^>]*>'",
        (text, posixpath.dirname(path)),
        baseline="trace -y -s 65536 -e trace=write,writev,pwrite64",
        baseline_at="start",
        planted=text,
        is_direct=True,
    )


def other_disk(path: str, handle: str, *, is_raw: bool = False) -> Sign:
    flag = "x" if is_raw else "d"
    test = f'[ "$(mountpoint -{flag} {{0}})" != "$(mountpoint -x {{1}})" ]'
    return Sign("the pod has not got this volume's disk", test, (path, DiskOf(handle)))


def staged_from(path: str, handle: str) -> Sign:
    test = '[ "$(mountpoint -d {0})" = "$(mountpoint -x {1})" ]'
    return Sign("another volume's disk is on the staging path", test, (path, DiskOf(handle)))


def disk_in_use(handle: str) -> Sign:
    test = "! python3 -c 'import os, sys; os.open(sys.argv[1], os.O_EXCL)' {0}"
    return Sign(
        "the disk is still mounted somewhere", test, (DiskOf(handle),), programs=("python3",)
    )


def disk_open(handle: str) -> Sign:
    test = "for pid in $(pgrep -g $plugin); do readlink /proc/$pid/fd/*; done | grep -qxF {0}"
    return Sign("the plugin still has the disk open", test, (DiskOf(handle),))


def disk_unwritable(handle: str) -> Sign:
    return Sign("the disk is read-only", "[ $(blockdev --getro {0}) = 1 ]", (DiskOf(handle),))


def disk_changed(handle: str, first_bytes: int = 0) -> Sign:
    limit = f" -n {first_bytes}" if first_bytes else ""
    return Sign(
        "the plugin has written to a disk that it had to leave alone",
        f"! cmp{limit} {{1}} $work/before.img",
        (DiskOf(handle), ImageOf(handle)),
        prepare=("blockdev --flushbufs {0}",),
        baseline="cp --sparse=always {1} $work/before.img",
        baseline_at="planted",
        planted=f"handle={handle!r}",
        is_direct=True,
    )


def disk_lacks(handle: str, fstype: str, data: bytes, offset: int) -> Sign:
    options = " -o nouuid" if fstype == "xfs" else ""
    repair = "xfs_repair -L" if fstype == "xfs" else "e2fsck -fy"
    return Sign(
        "the data is gone from the disk, and no repair brings it back",
        f"! finds && ! {{{{ {repair} $loop >/dev/null 2>&1; finds; }}}}",
        (DiskOf(handle), ImageOf(handle), fstype, _start_of(data)),
        prepare=(
            "blockdev --flushbufs {0}; cp --sparse=always {1} $work/copy.img",
            f"attach $work/copy.img{f' --offset {offset}' if offset else ''}",
            f"finds() {{{{ mount -t {{2}}{options} $loop $work/look || return",
            "  grep -rqF -e {3} $work/look || {{ umount $work/look; false; }}; }}",
        ),
        planted=_start_of(data),
        is_direct=True,
    )
