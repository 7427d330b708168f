import json
import os
import re
import signal
import subprocess
import uuid
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from mountgate.commands.matrix import payload, rows, runner
from mountgate.commands.matrix.kernels import kernel, packages
from tests import classic_mistakes, nfs_comparison
from tests.commandline import (
    COMMAND,
    CONTROL,
    TOP,
    Mountgate,
    processes_with,
    program,
    schema,
    wait_until,
)
from tests.installing import install, wheel
from tests.kernel_packages import module, rpm, served, with_checksum

ROWS = rows.load(str(rows.DEFAULT))
OLDEST, *_, NEWEST = (name for name in ROWS if name.startswith("debian-"))
DEBIAN = {key: getattr(ROWS[OLDEST], key) for key in ("debian_kernel", "debian_suite")}

OTHERS = "values-are-never-partial/secret or deleting-one-pod-spares-another"
"""One that is stepped, and one of the mounts profile."""


def own_matrix(directory, **own_rows):
    (directory / "matrix.yaml").write_text(yaml.safe_dump({"format": 1, "rows": own_rows}))
    return ["--matrix", "matrix.yaml"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["centos-9"], "no row 'centos-9'"),
        (["centos-7.3", "--kubernetes", "1.34"], "centos-7.3 cannot host the real kubelet"),
        (["--kernel", "/etc/passwd"], "not an x86 bzImage"),
        (["--kernel", "https://kernels.test/a.rpm"], "needs a checksum"),
        (["--kernel", "https://kernels.test/a.rpm#sha256=12"], "64 hex digits"),
        (["debian-6.1", "--modules", "/etc"], "exactly one --kernel"),
        (["--bisect", "debian-6.1", "-k", CONTROL], "needs two rows"),
        (["--bisect", "debian-6.1", "debian-7.3"], "needs -k"),
        (["debian-6.1", "--with", "absent"], "absent does not exist"),
        (["debian-6.1", "--sut", "typo"], "no built-in"),
        (["debian-6.1", "-k", "a and"], "-k"),
        (["debian-6.1", "--box-url", "x"], "which Vagrant boots"),
        (["debian-6.1", "debian-6.12", "--shell", CONTROL], "exactly one row"),
        (["debian-6.1", "--shell", "no/such"], "No scenario is named"),
        (["--baseline", "b.json", "--update-baseline"], "{row}"),
        (["--matrix", "/etc/passwd"], "is not a matrix"),
    ],
)
def test_wrong_usage_is_refused_before_any_boot(mountgate, arguments, cause):
    run = mountgate("matrix", *arguments)

    assert run.status == 2
    assert cause in run.stderr


@pytest.mark.parametrize(
    ("linux", "kernel", "fits"),
    [
        ("6.1", "6.1.0-42-cloud", True),
        ("6.1", "6.12.9", False),
        ("3.10.0-514", "3.10.0-862", False),
    ],
)
def test_row_holds_its_guest_to_the_kernel_that_it_names(linux, kernel, fits):
    assert (rows.MatrixRow(runner="qemu", linux=linux).mismatch(kernel, "busy") is None) == fits


@pytest.mark.matrix
def test_row_from_an_installed_wheel(tmp_path):
    mountgate = Mountgate(tmp_path, (install(tmp_path, wheel(tmp_path)),))
    (tmp_path / "reset.sh").write_bytes((TOP / "examples/teardown.sh").read_bytes())
    who = ["--sut", "kubelet-1.9", "--teardown-cmd", "sh reset.sh", "--with", "reset.sh"]
    selection = [
        "-k",
        f"inner-volume-survives or rotation or retry or node/001 or {OTHERS}",
        "--cycles",
        3,
    ]
    selection += ["--scenarios", TOP / "examples/scenarios"]

    run = mountgate.with_report(
        "matrix", NEWEST, *who, *selection, "--junit", "r.xml", "--html", "r.html"
    )

    jsonschema.validate(run.report, schema("matrix-report"))
    (row,) = run.report["rows"]
    failed = [result["id"] for result in row["report"]["results"] if result["outcome"] != "passed"]
    assert (run.status, len(row["report"]["results"])) == (1, 8), run.text
    assert row["report"]["kernel"].startswith(ROWS[NEWEST].linux)
    assert failed == [
        f"nested/inner-volume-survives-syncs/{variant}" for variant in ("native", "busy")
    ]
    for flag in ("-k", "--shell"):
        command = f"mountgate matrix {NEWEST} --with reset.sh {flag} {failed[0]}"
        assert f"{command} --teardown-cmd 'sh reset.sh' --sut kubelet-1.9 " in run.stdout
    assert ElementTree.parse(tmp_path / "r.xml").find("testsuite").get("failures") == "2"
    assert "rejected" in mountgate("compare", "report.json").stdout


@pytest.mark.matrix
def test_shell_opens_on_the_rows_kernel(mountgate):
    typed = "uname -r; grep -m1 ^flags /proc/cpuinfo; enter -c 'cat /secrets/more/secret'\n"

    run = mountgate("matrix", OLDEST, "--shell", "nested/inner-volume-survives-syncs", input=typed)

    x86_64_v2 = {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"}
    assert run.status == 0, run.text
    assert re.search(rf"\b{ROWS[OLDEST].linux}\.\d+", run.stdout)
    assert x86_64_v2 <= {*run.stdout.split()}
    assert "inner" in run.stdout.rpartition("flags")[2]
    assert "mountgate:" not in run.stdout


@pytest.mark.matrix
def test_package_that_leads_to_no_kernel_is_explained(mountgate, tmp_path):
    stub = {"runner": "qemu", "debian_kernel": "linux-base"}

    run = mountgate("matrix", *own_matrix(tmp_path, stub=stub))

    assert (run.status, "linux-base has no x86 kernel" in run.stdout) == (3, True), run.text


@pytest.mark.matrix
def test_csi_plugin_runs_in_a_guest(mountgate):
    plugin = [
        "--csi-cmd",
        "python3 -m mountgate.builtin.csi_plugin",
    ]
    plugin += ["--env", f"PYTHONPATH={payload.HOME}/lib"]
    plugin += ["--csi-volume", TOP / "fixtures/manifests/csi-volumes.yaml"]
    selection = ["-k", "comes-and-goes-with-its-pod/inline"]

    run = mountgate.with_report("matrix", NEWEST, *plugin, *selection)

    (row,) = run.report["rows"]
    assert (run.status, len(row["report"]["results"])) == (0, 1), run.text


@pytest.mark.matrix
def test_real_kubelet_runs_a_pod_on_cgroup_v2(mountgate):
    selection = ["-k", "inner-volume-survives-syncs/native", "--cycles", 1]

    run = mountgate.with_report("matrix", "debian-6.1", "--kubernetes", "1.34.3", *selection)

    (row,) = run.report["rows"]
    assert (run.status, len(row["report"]["results"])) == (0, 1), run.text


@pytest.mark.matrix
def test_each_row_has_its_own_verdict_and_baseline(mountgate, tmp_path):
    image = kernel.of(ROWS[OLDEST]).image
    (tmp_path / "broken").write_bytes(image.read_bytes()[:100_000])
    (tmp_path / "bare").write_bytes(image.read_bytes())  # Without its modules: no overlayfs.
    matrix = own_matrix(
        tmp_path,
        broken={"runner": "qemu", "kernel": "broken"},
        wrong={"runner": "qemu", **DEBIAN, "removal": "busy"},
    )
    options = ["--sut", "oc-3.10", "-k", CONTROL, "--baseline", "{row}.json", "--update-baseline"]
    options += ["--kernel", "bare", "--removal", "detaches"]

    run = mountgate.with_report("matrix", "broken", "wrong", *matrix, *options, "--accel", "tcg")

    broken, wrong, bare = (row["report"] for row in run.report["rows"])
    assert (run.status, bare["verdict"]) == (3, "accepted"), run.text
    assert list(json.loads((tmp_path / "bare.json").read_text())["failures"]) == [CONTROL]
    assert (broken["verdict"], "did not boot" in broken["reason"]) == ("inconclusive", True)
    assert "mountgate found `detaches`" in wrong["reason"]


@pytest.mark.matrix
def test_guest_without_a_result_is_inconclusive_and_shows_its_console(mountgate, tmp_path):
    crashing = {"runner": "qemu", **DEBIAN, "sysctl": {"sysrq.absent": 1}}
    run = mountgate("matrix", *own_matrix(tmp_path, crashing=crashing))

    assert run.status == 3
    assert "ended without a result" in run.stdout
    assert "/proc/sys/sysrq/absent" in run.stdout


@pytest.mark.matrix
def test_panic_is_shown_above_its_stack_trace(mountgate, tmp_path):
    starved = {"vm.panic_on_oom": 2, "vm.min_free_kbytes": 100_000_000}
    panicking = {"runner": "qemu", **DEBIAN, "sysctl": starved}
    run = mountgate("matrix", *own_matrix(tmp_path, panicking=panicking))

    assert run.status == 3
    assert "Kernel panic - not syncing" in run.stdout


@pytest.mark.matrix
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_vm_outlives_the_run(tmp_path, how):
    mark = f"MOUNTGATE_TEST={uuid.uuid4()}"
    harness = subprocess.Popen(
        ["env", mark, *COMMAND, "matrix", OLDEST],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_until(lambda: any("qemu-system" in line for line in processes_with(mark).values()), 600)

    harness.send_signal(how)

    assert harness.wait(60) == (130 if how == signal.SIGINT else -how)
    wait_until(lambda: not processes_with(mark))


def in_guest(command, files=(), row=NEWEST):
    return runner.output_of(ROWS[row], command, files)[1]


PATCH_THE_SCHEDULER = """
import os, time

for _ in range(2):
    if not os.fork():
        os.close(1)
        while True:
            time.sleep(0.0001)
for turn in range(1000):
    with open("/proc/sys/kernel/sched_schedstats", "w") as switch:
        switch.write(str(turn % 2))
print("survived")
"""


@pytest.mark.matrix
def test_guest_survives_a_kernel_that_patches_its_running_code():
    assert in_guest([payload.PYTHON, "-c", PATCH_THE_SCHEDULER]) == [b"survived"]


@pytest.mark.matrix
def test_classic_mistakes_leave_the_guest_as_it_was():
    script = os.path.abspath(classic_mistakes.__file__)

    output = in_guest([payload.PYTHON, "-P", script], [script], "debian-6.1")

    outcomes = json.loads(b"".join(output))
    assert outcomes.pop("unconfined")[1] == ["files", "mounts", "socket", "process", "sysctl"]
    assert outcomes == {name: [1, []] for name in classic_mistakes.MISTAKES}


@pytest.mark.matrix
def test_stand_ins_answer_as_real_nfs_does():
    script = os.path.abspath(nfs_comparison.__file__)

    found = json.loads(b"".join(in_guest([payload.PYTHON, "-P", script], [script])))

    for case, (real, stand_in) in found.items():
        assert (real.pop("type"), stand_in.pop("type").partition(".")[0]) == ("nfs", "fuse")
        assert real["stat"] == ("ESTALE" if "stale" in case else "hangs")
        assert real == stand_in, case


@pytest.mark.matrix
def test_rpm_by_url_boots_with_disks_and_real_nfs(mountgate, tmp_path):
    oldest = kernel.of(ROWS[OLDEST])
    place = f"lib/modules/{packages.release_of(oldest.image)}"
    core = rpm(tmp_path / "core.rpm", {f"{place}/vmlinuz": oldest.image.read_bytes()})
    modules = {f"{place}/{path.name}": path.read_bytes() for path in oldest.modules().values()}
    wanted = "node/002-link-chain-block-device or node/359-stat or share/003 or raw-volume-grows"
    wanted += " or filesystem-grows/disk-xfs"

    with served(tmp_path) as address:
        files = ["--kernel", with_checksum(f"{address}/core.rpm", core)]
        files += ["--modules", rpm(tmp_path / "modules.rpm", modules)]
        run = mountgate.with_report("matrix", *files, "-k", wanted, "--level", "strict")

    (row,) = run.report["rows"]
    assert [result["outcome"] for result in row["report"]["results"]] == ["passed"] * 5, run.text
    assert (run.status, row["row"], row["report"]["has_real_nfs"]) == (0, "core.rpm", True)


@pytest.mark.matrix
def test_module_that_the_kernel_refuses_is_inconclusive(mountgate, tmp_path):
    oldest = kernel.of(ROWS[OLDEST])
    (tmp_path / "bzImage").write_bytes(oldest.image.read_bytes())
    (tmp_path / "loop.ko").write_bytes(module(packages.release_of(oldest.image)))

    run = mountgate("matrix", "--kernel", "bzImage")

    assert run.status == 3
    assert "The kernel refuses its module loop.ko." in run.stdout
    assert "insmod: can't insert" in run.stdout


@pytest.mark.matrix
def test_vagrantfile_is_valid(tmp_path):
    variables = {"VAGRANT_CHECKPOINT_DISABLE": "1", "VAGRANT_CWD": str(TOP / "vm")}
    variables |= {
        "VAGRANT_HOME": str(tmp_path / "home"),
        "VAGRANT_DOTFILE_PATH": str(tmp_path / "state"),
    }
    vagrant = Mountgate(tmp_path, (program("vagrant"),))

    run = vagrant("validate", "--ignore-provider", env=os.environ | variables)

    assert (run.status, "validated successfully" in run.stdout) == (0, True), run.text
