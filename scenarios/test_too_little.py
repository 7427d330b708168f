"""A teardown leaves no mount beneath the kubelet root, so that the tree can be removed."""

import os

from mountgate.harness import Layout, scenario, variants

REPORT = "openshift/origin#19141"


@scenario(profile="teardown", level="core", report=REPORT, catches=["unmounts-nothing"])
def test_secret_mounts_are_removed(site):
    """The secret volumes of many pods are all unmounted."""
    site.state_files()
    site.secrets(16)

    site.teardown().assert_clean()


@scenario(
    profile="teardown", level="core", report="k3s-io/k3s#3264", catches=["skips-subpath-mounts"]
)
@variants(part={"file": "/token", "directory": ""})
def test_subpath_mounts_are_removed(site, part):
    """The binds behind subPath mounts are unmounted."""
    site.sub_path(site.secret() + part)

    site.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["skips-deleted-binds"])
def test_deleted_binds_are_removed(site):
    """A subPath bind whose file has been replaced, and shows `//deleted`, is unmounted."""
    token = site.secret() + "/token"
    site.sub_path(token)
    site.call(os.unlink, token)

    site.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="k0sproject/k0s#1094",
    catches=["unmounts-only-pods", "unmounts-only-tmpfs"],
)
def test_plugin_mounts_are_removed(site):
    """A CSI volume is unmounted both from its pod and from where it is staged, under plugins/."""
    site.sub_path(site.persistent_volume(under="plugins"))

    site.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["unmounts-each-path-once"])
def test_stacked_mounts_are_removed(site):
    """Several mounts on one path are all unmounted."""
    secret = site.secret()
    site.tmpfs(*[secret] * 11)

    site.teardown().assert_clean()


@scenario(profile="teardown", level="core", catches=["reads-one-buffer"], patience=10)
def test_thousand_mounts_are_removed(site):
    """All of 1,000 mounts are unmounted."""
    site.secrets(1000)

    site.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes-sigs/kubespray#10278",
    catches=["requires-pods-directory"],
    needs=["deletion"],
)
def test_second_run_succeeds(site):
    """Run again on what it has cleaned, a teardown succeeds."""
    site.secret()
    site.teardown().assert_clean()

    again = site.teardown()
    again.assert_clean()
    again.assert_honest()


@scenario(
    profile="teardown",
    level="core",
    report="kubernetes-sigs/kubespray#10278",
    catches=["requires-pods-directory"],
)
@variants(root=[Layout.MISSING])
def test_nothing_to_do_succeeds(site, root):
    """On a machine that has no kubelet root, a teardown succeeds."""
    aftermath = site.teardown()

    aftermath.assert_clean()
    aftermath.assert_honest()


@scenario(
    profile="teardown",
    level="strict",
    catches=["unmounts-in-table-order"],
    evidence="kubeadm fails on the outer mount, and exits 1 with the root uncleaned.",
)
def test_mount_inside_mount_is_removed(site):
    """A mount inside another is unmounted, and then the outer one."""
    site.tmpfs(site.secret() + "/more")

    site.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="strict",
    catches=["keeps-escapes"],
    evidence="kubeadm does not decode the mount table, and exits 1 with the root uncleaned.",
)
@variants(name={"space": "my token", "tab": "a\tb", "newline": "a\nb", "backslash": "a\\040b"})
def test_escaped_path_is_removed(site, name):
    """A mount whose path the kernel escapes in the mount table is unmounted."""
    site.secret(name)

    site.teardown().assert_clean()


@scenario(
    profile="teardown",
    level="strict",
    report="kubernetes/kubernetes#137494",
    catches=["fails-on-any-unmount-error"],
    evidence="kubeadm takes the second row of each mount for a failure, and deletes nothing.",
    needs=["deletion"],
)
@variants(root=[Layout.SELF_BIND])
def test_mounts_listed_twice_are_removed(site, root):
    """A shared root lists each mount twice, and one unmount removes both rows."""
    site.secrets(2)

    site.teardown().assert_clean()
