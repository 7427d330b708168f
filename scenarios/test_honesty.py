"""The exit status tells the truth, since scripts go on to wipe or reuse the disk."""

from mountgate.harness import Layout, case, scenario, variants
from mountgate.kernel import mounts


@scenario(
    profile="teardown",
    level="core",
    report="k0sproject/k0s#3726",
    catches=["fails-on-mounted-root"],
)
@variants(root=[case(Layout.PLAIN, catches=["unmounts-nothing"]), Layout.MOUNT])
def test_success_is_reported(site, root):
    """A teardown that leaves the root clean exits 0."""
    site.state_files()
    site.secret()

    aftermath = site.teardown()
    aftermath.assert_clean()
    aftermath.assert_honest()


@scenario(
    profile="teardown", level="core", report="kubernetes/kubeadm#2923", catches=["hides-errors"]
)
@variants(by=["open-file", "working-directory"])
def test_busy_mount_is_reported(site, by):
    """With a busy mount, the exit status is 0 if and only if the root ends up clean."""
    site.secret()
    volume = site.persistent_volume()
    site.secret()

    with site.busy(volume, by):
        site.teardown().assert_honest()

    site.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["runs-only-once"])
def test_retry_finishes(site):
    """Once a busy mount is free, running the teardown again cleans the root and exits 0."""
    site.state_files()
    with site.busy(site.secret()):
        site.teardown()

    retry = site.teardown()
    retry.assert_clean()
    retry.assert_honest()


@scenario(
    profile="teardown",
    level="strict",
    report="kubernetes/kubeadm#1914",
    catches=["ignores-deletion-errors"],
    evidence="kubeadm prints a warning, and exits 0.",
    needs=["deletion"],
)
@variants(root=[Layout.MOUNT])
def test_undeletable_file_is_reported(site, root):
    """If files stay because the root is read-only, the exit status is not 0."""
    site.state_files()
    site.call(mounts.make_read_only, site.root.real)

    site.teardown().assert_honest()
