"""From a row to a kernel and its modules. Nothing is booted here."""

import gzip
import hashlib
import lzma
import random
from functools import partial

import pytest
import yaml

from mountgate.commands.matrix import bisection, rows
from mountgate.commands.matrix.kernels import kernel
from mountgate.commands.matrix.rows import MatrixRow
from mountgate.errors import SetupError, UsageError
from mountgate.verdict.reports.comparison import Comparison
from mountgate.verdict.results import Report, Result, RowReport
from tests.commandline import TOP
from tests.kernel_packages import deb, image, module, rpm, served, tree, with_checksum

RELEASE = "9.1.0-1-test"
IMAGE = {f"boot/vmlinuz-{RELEASE}": image(RELEASE)}
CONFIG = {f"boot/config-{RELEASE}": b"CONFIG_XFS_FS=m\nCONFIG_FUSE_FS=y\n"}
MODULES = {
    f"lib/modules/{RELEASE}/kernel/xfs.ko.xz": lzma.compress(module(RELEASE, "lib-crc")),
    f"lib/modules/{RELEASE}/kernel/lib-crc.ko.gz": gzip.compress(module(RELEASE)),
    f"lib/modules/{RELEASE}/kernel/sound.ko": module(RELEASE),
}
LOADED = ["00-lib_crc.ko", "01-xfs.ko"]

packed = pytest.mark.parametrize(
    "pack", [pytest.param(each, marks=pytest.mark.matrix) for each in (deb, rpm)]
)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MOUNTGATE_CACHE", str(tmp_path / "cache"))


def kernel_of(file, *modules):
    return kernel.of(MatrixRow(runner="qemu", kernel=str(file), modules=[*map(str, modules)]))


@packed
def test_package_gives_its_kernel_and_the_modules_that_are_needed(tmp_path, pack):
    found = kernel_of(pack(tmp_path / "without-a-suffix", IMAGE | CONFIG | MODULES))

    assert (found.image.read_bytes(), [*found.modules()]) == (image(RELEASE), LOADED)
    assert found.modules()["01-xfs.ko"].read_bytes() == module(RELEASE, "lib-crc")


@packed
def test_kernel_may_lie_beside_its_modules_and_those_in_another_package(tmp_path, pack):
    binary = pack(tmp_path / "binary", {f"usr/lib/modules/{RELEASE}/vmlinuz": image(RELEASE)})

    assert [*kernel_of(binary, pack(tmp_path / "modules", MODULES)).modules()] == LOADED


@packed
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (MODULES, "has no x86 kernel"),
        (IMAGE | CONFIG, "built with modules that its files lack: xfs. Name the package"),
        (IMAGE | {"boot/vmlinuz-8": image("8")}, "has several kernels"),
    ],
)
def test_package_that_cannot_boot_is_explained(tmp_path, pack, files, cause):
    with pytest.raises(SetupError, match=cause):
        kernel_of(pack(tmp_path / "package", files))


@packed
def test_package_that_was_cut_short_is_explained(tmp_path, pack):
    package = pack(tmp_path / "package", IMAGE | {"large": random.Random(0).randbytes(1 << 18)})
    package.write_bytes(package.read_bytes()[: 1 << 17])

    with pytest.raises(SetupError, match=f"Could not unpack {package}"):
        kernel_of(package)


@pytest.mark.parametrize(
    ("xfs", "cause"),
    [
        ({"xfs.ko": module(RELEASE, "absent")}, "xfs needs absent, which is missing"),
        ({"xfs.ko": module("8.0")}, f"is for Linux 8.0, and this is Linux {RELEASE}"),
        ({"xfs.ko.xz": b"not xz"}, "xfs.ko.xz is damaged"),
    ],
)
def test_module_that_cannot_be_loaded_is_explained(tmp_path, xfs, cause):
    tree(tmp_path, {"bzImage": image(RELEASE)})

    with pytest.raises(SetupError, match=cause):
        kernel_of(tmp_path / "bzImage", tree(tmp_path / "built", xfs))


def test_installed_kernel_brings_its_modules(tmp_path):
    tree(tmp_path, IMAGE | MODULES | {"boot/overlay.ko": module(RELEASE)})

    found = kernel_of(tmp_path / f"boot/vmlinuz-{RELEASE}")

    assert [*found.modules()] == ["00-overlay.ko", "01-lib_crc.ko", "02-xfs.ko"]


def test_rebuilt_kernel_is_not_taken_from_the_cache(tmp_path):
    for release in ("1", "2"):
        (tmp_path / "bzImage").write_bytes(image(release))

        assert kernel_of(tmp_path / "bzImage").image.read_bytes() == image(release)


def test_download_is_cached_and_verified_before_each_use(tmp_path):
    (file := tmp_path / "bzImage").write_bytes(image(RELEASE))
    with served(tmp_path) as address:
        url = with_checksum(f"{address}/bzImage", file)
        kernel_of(url).image.write_bytes(b"damaged")
        assert kernel_of(url).image.read_bytes() == image(RELEASE)

    assert kernel_of(url).image.read_bytes() == image(RELEASE)


@pytest.mark.parametrize(
    ("name", "cause"), [("bzImage", "has the wrong checksum"), ("absent", "Error 404")]
)
def test_bad_download_is_inconclusive_and_leaves_nothing(mountgate, tmp_path, name, cause):
    (tmp_path / "bzImage").write_bytes(image(RELEASE))
    with served(tmp_path) as address:
        row = {"runner": "qemu", "kernel": f"{address}/{name}", "sha256": "a" * 64}
        (tmp_path / "m.yaml").write_text(yaml.safe_dump({"format": 1, "rows": {"mine": row}}))
        run = mountgate("matrix", "--matrix", "m.yaml")

    assert (run.status, cause in run.stdout) == (3, True), run.text
    assert not [*tmp_path.glob("cache/kernels/*/bzImage")]


def repository(directory, packages):
    entries = ""
    for name, version, files in packages:
        path = rpm(directory / f"{name}-{version}-x.rpm", files, name, version)
        entries += (
            f'<package><name>{name}</name><arch>x86_64</arch><version ver="{version}" rel="1"/>'
            f"{located(path, path.name)}</package>"
        )
    index = f'<metadata xmlns="http://linux.duke.edu/metadata/common">{entries}</metadata>'
    tree(directory, {(primary := "repodata/primary.xml.gz"): gzip.compress(index.encode())})
    contents = f'<data type="primary">{located(directory / primary, primary)}</data>'
    contents = f'<repomd xmlns="http://linux.duke.edu/metadata/repo">{contents}</repomd>'
    return tree(directory, {"repodata/repomd.xml": contents.encode()}).as_uri()


def located(path, name):
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    return f'<checksum type="sha256">{checksum}</checksum><location href="{name}"/>'


@pytest.mark.matrix
def test_repository_gives_the_newest_version_that_it_has_whole(tmp_path):
    other = {"boot/vmlinuz-other": image("other")}
    packages = [("core", "9", other), ("modules", "9", other), ("core", "11", other)]
    packages += [("core", "10", IMAGE), ("modules", "10", MODULES)]
    url = repository(tmp_path, packages)
    row = partial(MatrixRow, runner="qemu", rpm_repository=url)

    assert [*kernel.of(row(rpm_packages=["core", "modules"])).modules()] == LOADED
    with pytest.raises(SetupError, match="has no version of absent"):
        kernel.of(row(rpm_packages=["absent"]))
    (tmp_path / "core-11-x.rpm").write_bytes(b"replaced")
    with pytest.raises(SetupError, match="has the wrong checksum"):
        kernel.of(row(rpm_packages=["core"]))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({}, "needs one of"),
        ({"kernel": "a", "debian_kernel": "b"}, "needs one of"),
        ({"rpm_repository": "https://a.test"}, "needs both"),
        ({"rpm_repository": "http://a.test", "rpm_packages": ["kernel"]}, "https://"),
        ({"debian_kernel": "b", "sha256": "a" * 64}, "no `kernel` for its `sha256`"),
        ({"runner": "vagrant", "modules": ["m.deb"]}, "no kernel for them"),
    ],
)
def test_row_that_cannot_be_meant_is_refused(tmp_path, row, cause):
    matrix = {"format": 1, "rows": {"mine": {"runner": "qemu"} | row}}
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(matrix))

    with pytest.raises(UsageError, match=cause):
        rows.load(str(tmp_path / "m.yaml"))


def test_each_box_of_another_distribution_has_a_twin_in_qemu():
    known = rows.load(str(rows.DEFAULT))

    for name, box in ((name, row) for name, row in known.items() if row.box_url):
        twin = known[f"{name}-qemu"]
        assert (twin.removal, twin.sysctl, twin.kubelet) == (box.removal, box.sysctl, box.kubelet)
        assert twin.linux.startswith(box.linux)


def row_report(name, *outcomes):
    results = [
        Result(id=f"family/{number}", profile="writer", level="core", outcome=outcome)
        for number, outcome in enumerate(outcomes)
    ]
    report = Report(format=1, verdict="accepted", implementation="", kernel="", results=results)
    return RowReport(name, "tcg", None, report)


def bisected(*outcomes):
    """Each row's outcomes are letters: passed, failed, error. Return the text, and who booted."""
    words = {"p": "passed", "f": "failed", "e": "error"}
    known = {f"r{n}": row_report(f"r{n}", *map(words.get, row)) for n, row in enumerate(outcomes)}
    booted, text = bisection.search([*known], lambda names: [known[name] for name in names])
    return text, [row.row for row in booted]


@pytest.mark.parametrize("first", range(1, 11))
def test_bisection_finds_the_first_change_in_few_boots(first):
    text, booted = bisected(*"p" * first, *"f" * (11 - first))

    assert text.splitlines() == [
        f"The first row on which an outcome changes is r{first}.",
        f"  family/0: ok on r{first - 1}, FAIL on r{first}",
    ]
    assert len(booted) <= 6


@pytest.mark.parametrize(
    ("outcomes", "said"),
    [
        (["p", "f", "p"], "No outcome differs between r0 and r2."),
        (["", "p", "f"], "Nothing was bisected, since r0 gave no outcome."),
        (["p", "p", "", "p", "f"], "changes is r4."),
        (["p", "p", "e", "f", "f"], "may be as early as r2, which gave no outcome."),
        (["pp", "pf", "pf", "ff"], "is r1.\n  family/1: ok on r0, FAIL on r1\nA later row"),
    ],
)
def test_bisection_says_what_it_cannot_tell(outcomes, said):
    assert said in bisected(*outcomes)[0]


def test_bisection_goes_either_way_and_boots_no_box():
    known = rows.load(str(rows.DEFAULT))

    assert bisection.between(known, "debian-6.12", "debian-5.10")[1] == "debian-6.1"
    assert {known[n].runner for n in bisection.between(known, "centos-7.3-qemu", "debian-7.3")} == {
        "qemu"
    }


def test_table_puts_first_what_differs_between_rows():
    both = [
        row_report("a", "failed", "passed", "passed"),
        row_report("b", *["failed"] * 2, "passed"),
    ]
    comparison = Comparison(["a", "b"], [row.report for row in both])

    assert [row.scenario.id for row in comparison.rows(False)] == ["family/1", "family/0"]
    assert "The runs differ in 1 scenario" in comparison.as_markdown()


def test_workflow_has_a_job_for_each_row():
    jobs = yaml.safe_load((TOP / ".github/workflows/matrix.yml").read_text())["jobs"]
    listed = {row: name for name, job in jobs.items() for row in job["strategy"]["matrix"]["row"]}
    known = rows.load(rows.DEFAULT)

    assert listed.keys() == known.keys()
    assert all(
        (job == "vagrant") == (known[row].runner == "vagrant") for row, job in listed.items()
    )
