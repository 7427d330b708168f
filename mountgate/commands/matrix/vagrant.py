"""A guest that Vagrant boots, from vm/Vagrantfile."""

import hashlib
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import sh
import yaml

from mountgate import cache, programs
from mountgate.commands.matrix import initramfs, supervisor
from mountgate.commands.matrix.kernels import kernel, modules
from mountgate.commands.matrix.rows import Matrix, MatrixRow, Provider
from mountgate.commands.matrix.supervisor import GuestLimits
from mountgate.errors import SetupError
from mountgate.locations import SUITE

PROVIDERS: dict[Provider, Sequence[str]] = {
    "libvirt": ("vagrant", "libvirtd", "virsh"),
    "virtualbox": ("vagrant", "VBoxManage"),
}
BOX_BUILDER = ("mmdebstrap", "syslinux", "mcopy", "mkdosfs", "sfdisk", "qemu-img", "ssh-keygen")

_BOOT_SECONDS = 1800
"""It includes the download of a box."""
_USUAL_KERNEL = MatrixRow(
    runner="qemu", debian_suite="bookworm", debian_kernel="linux-image-6.1.*-cloud-amd64"
)


def local_box(row: MatrixRow) -> Path:
    chosen = kernel.of(row if row.kernel_keys else _USUAL_KERNEL)
    scripts = [SUITE / "vm" / name for name in ("build-box.sh", "box-init.sh", "load-modules.sh")]

    def build(entry: Path, scratch: Path) -> None:
        programs.require("Building a box", BOX_BUILDER)
        initrd = scratch / "initramfs"
        initramfs.write(initrd, "box-init.sh", chosen.modules(also=modules.FOR_BOXES))
        builder = sh.Command("env").bake(f"PATH={programs.search_path()}", "sh", scripts[0])
        try:
            builder(
                entry / "local.box", scratch, chosen.image, initrd, _tty_out=False, _err_to_out=True
            )
        except sh.ErrorReturnCode as error:
            failure = SetupError(
                "The box could not be built. That needs root, and Debian's packages."
            )
            failure.add_note(error.stdout.decode(errors="replace"))
            raise failure from None

    digest = hashlib.sha256(b"".join(map(Path.read_bytes, scripts)) + chosen.checksums().encode())
    return cache.entry("boxes", digest.hexdigest()[:16], build) / "local.box"


def provider_for(row: MatrixRow, wanted: Provider | None) -> Provider:
    offered: list[Provider] = list(row.box_url) or ["libvirt"]
    if wanted and wanted not in offered:
        raise SetupError(f"This row has no box for {wanted}. Give it one with --box-url.")
    installed = (provider for provider in offered if not programs.remedy(PROVIDERS[provider]))
    provider = wanted or next(installed, offered[0])
    programs.require(f"Vagrant with {provider}", PROVIDERS[provider])
    return provider


def run(
    name: str,
    row: MatrixRow,
    provider: Provider,
    keeps_box: bool,
    archives: Sequence[Path],
    scratch: Path,
    limits: GuestLimits,
    accelerator: str,
) -> list[bytes]:
    """The job's output. `scratch` gets `console` and `log`."""
    if not row.box_url:
        row = msgspec.structs.replace(row, box_url={provider: local_box(row).as_uri()})
    # A project directory for each run, so that runs share no state and every boot is fresh.
    shutil.copy(SUITE / "vm" / "Vagrantfile", scratch)
    matrix = scratch / "matrix.yaml"
    matrix.write_text(yaml.safe_dump(msgspec.to_builtins(Matrix(1, {name: row}))))
    scratch.chmod(0o711)  # libvirt's QEMU is another user, and writes the console here.
    variables = {
        "VAGRANT_CWD": str(scratch),
        "VAGRANT_CHECKPOINT_DISABLE": "1",
        "MOUNTGATE_MATRIX": str(matrix),
        "MOUNTGATE_CONSOLE": str(scratch / "console"),
        "MOUNTGATE_ACCEL": accelerator,
        # Under a name of its own, the box can be removed while another run uses the same one.
        "MOUNTGATE_BOX": "" if keeps_box else f"mountgate-run-{uuid.uuid4().hex}",
        "MOUNTGATE_TERMINAL": "yes" if limits.is_interactive else "",
    }
    command = ["sh", str(SUITE / "vm" / "vagrant-row.sh"), name, provider, *map(str, archives)]
    return supervisor.run(command, scratch / "log", replace(limits, boot=_BOOT_SECONDS), variables)
