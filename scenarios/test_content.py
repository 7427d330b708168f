"""What a volume holds: bytes, names, modes and owners."""

from mountgate.harness import KINDS, OBJECT_KINDS, Volume, scenario, variants


@scenario(profile="writer", level="core", catches=["leaves-values-encoded"])
def test_one_key_arrives(node):
    """The simplest case: the one key of a Secret is a file with its value."""
    pod = node.run(Volume("secret", {"key": b"value"}).at("/data"))

    assert pod.files("/data") == {"key": b"value"}


@scenario(profile="writer", level="core", catches=["writes-as-text", "skips-empty-values"])
@variants(kind=KINDS)
def test_text_is_exact(node, cycles, kind):
    """Empty values, CRLF, blank ends and non-ASCII text arrive byte for byte."""
    content = {"empty": b"", "crlf": b"a\r\nb\r\n", "blank": b" \n\n", "bare": "žluť 密钥".encode()}
    pod = node.run(Volume(kind, content).at("/data"))

    for _ in cycles:
        node.sync()
        assert pod.files("/data") == content


@scenario(profile="writer", level="core", catches=["writes-as-text"])
@variants(kind=OBJECT_KINDS)
def test_binary_is_exact(node, cycles, kind):
    """Every byte value arrives, NUL and invalid UTF-8 among them."""
    content = {"keystore": bytes(range(256)), "padded": b"\0\xff\0\0"}
    pod = node.run(Volume(kind, content).at("/data"))

    for _ in cycles:
        node.sync()
        assert pod.files("/data") == content


@scenario(profile="writer", level="core", catches=["writes-one-buffer", "compares-one-buffer"])
@variants(kind=["secret", "configMap"])
def test_largest_value_is_whole(node, cycles, kind):
    """A value of 1 MiB, the largest allowed, arrives whole, and so does a change at its end."""
    start = b"".join(b"%07d\n" % line for line in range(1, 1 << 17))
    data = Volume(kind, {"large": start + b"0000000\n"})
    pod = node.run(data.at("/data"))
    assert pod.files("/data") == data.content

    for cycle in cycles:
        pod.update(data, {"large": start + b"%07d\n" % cycle})
        assert pod.files("/data") == data.content


@scenario(profile="writer", level="core", catches=["skips-dotfiles"])
@variants(kind=["secret", "configMap"])
def test_odd_names_come_and_go(node, cycles, kind):
    """Keys with a leading dot or dash, or that look temporary, are delivered and removed."""
    odd = {key: key.encode() for key in (".env", "-rf", "a..b", "data", "key.tmp", "KEY", "_")}
    data = Volume(kind, odd | {"key": b"kept"})
    pod = node.run(data.at("/data"))

    for cycle in cycles:
        assert pod.files("/data") == data.content
        pod.update(data, {"key": b"kept"} | ({} if cycle % 2 else odd))
    assert pod.files("/data") == data.content


@scenario(profile="writer", level="core", catches=["suffixes-temporary-names"])
@variants(kind=["secret", "configMap"])
def test_longest_key_fits(node, cycles, kind):
    """A key of 253 characters, two short of the kernel's limit, is delivered and updated."""
    key = "k" * 253
    data = Volume(kind, {key: b"0"})
    pod = node.run(data.at("/data"))

    for cycle in cycles:
        pod.update(data, {key: b"%d" % cycle})
        assert pod.files("/data") == data.content


@scenario(profile="writer", level="core", catches=["drops-last-batch"], patience=4)
@variants(kind=["secret", "configMap"])
def test_thousand_keys_arrive(node, cycles, kind):
    """All of 1,000 keys are delivered."""
    content = {f"key-{number:04}": b"%d" % number for number in range(1000)}
    pod = node.run(Volume(kind, content).at("/data"))

    for _ in cycles:
        node.sync()
        assert pod.files("/data") == content


@scenario(profile="writer", level="core", catches=["flattens-paths"])
@variants(kind=KINDS)
def test_items_take_deep_paths(node, cycles, kind):
    """`items` puts keys at paths of any depth, with any characters, and updates reach them."""
    paths = {"a": "etc/app/conf.d/a", "b": "etc/app/b", "c": "my files/$c *'é'"}
    data = Volume(kind, dict.fromkeys(paths, b"first"), items=paths)
    pod = node.run(data.at("/data"))

    for cycle in cycles:
        pod.update(data, {key: f"{key}{cycle}".encode() for key in paths})
        assert pod.files("/data") == {paths[key]: value for key, value in data.content.items()}


@scenario(profile="writer", level="core", catches=["ignores-items"])
@variants(kind=OBJECT_KINDS)
def test_items_select_keys(node, cycles, kind):
    """With `items`, the object's other keys stay out of the container."""
    data = Volume(kind, {"wanted": b"yes", "private": b"no"}, items={"wanted": "renamed"})
    pod = node.run(data.at("/data"))

    for _ in cycles:
        node.sync()
        assert pod.files("/data") == {"renamed": b"yes"}


@scenario(
    profile="writer",
    level="core",
    report="containers/podman#19313",
    catches=["ignores-default-mode", "ignores-item-mode", "applies-umask"],
)
@variants(kind=KINDS)
def test_modes_are_exact(node, cycles, kind):
    """Files have their item's mode, or else defaultMode, whatever the umask, after updates too."""
    modes = {f"mode-{mode:o}": mode for mode in (0o400, 0o600, 0o644, 0o666, 0o755, 0o777)}
    data = Volume(kind, dict.fromkeys([*modes, "default"], b"0"), modes=modes, default_mode=0o440)
    pod = node.run(data.at("/data"))

    for cycle in cycles:
        for key, wanted in (modes | {"default": 0o440}).items():
            mode = pod.status(f"/data/{key}").mode
            assert mode == wanted, f"/data/{key} has mode {mode:04o}; expected {wanted:04o}."
        pod.update(data, dict.fromkeys(data.content, b"%d" % cycle))
        assert pod.files("/data") == data.content


@scenario(
    profile="writer", level="core", catches=["keeps-directories-private"], needs=["second-id"]
)
@variants(kind=KINDS)
def test_non_root_user_can_read(node, cycles, kind):
    """A container that is not root can list the volume and read files of the default mode."""
    data = Volume(kind, {"a": b"0", "b": b"0"}, items={"a": "a", "b": "deep/down/b"})
    pod = node.run(data.at("/data"), user=1000)
    assert pod.host.check_output("id -u") == "1000", "The container does not run as runAsUser."

    for cycle in cycles:
        pod.update(data, dict.fromkeys("ab", b"%d" % cycle))
        assert pod.files("/data") == dict.fromkeys(["a", "deep/down/b"], b"%d" % cycle)
    pod.assert_readable("/data/deep/down/b", data.content["b"])


@scenario(
    profile="writer",
    level="core",
    report="kubernetes/kubernetes#57923",
    catches=["applies-fs-group-once", "replaces-mode-for-fs-group"],
    needs=["second-id"],
)
@variants(kind=KINDS)
def test_fs_group_grants_access(node, cycles, kind):
    """With fsGroup, each file gains that group and mode 0440, so a non-root user can read it."""
    paths, modes = {"key": "tls/key", "hook": "hook"}, {"hook": 0o755}
    data = Volume(kind, dict.fromkeys(paths, b"0"), items=paths, modes=modes, default_mode=0o400)
    pod = node.run(data.at("/data"), user=1000, fs_group=2000)
    assert pod.files("/data") == dict.fromkeys(paths.values(), b"0")

    for cycle in cycles:
        pod.update(data, dict.fromkeys(paths, b"%d" % cycle))
        assert pod.files("/data") == dict.fromkeys(paths.values(), b"%d" % cycle)
    for path, wanted in {"/data/tls/key": 0o440, "/data/hook": 0o755}.items():
        file = pod.host.file(path)
        assert file.mode == wanted, f"{path} has mode {file.mode:04o}; expected {wanted:04o}."
        assert file.gid == 2000, f"{path} is not in the fsGroup."
    groups = pod.host.check_output("id -G").split()
    assert "2000" in groups, "The container's user is not in the fsGroup."
    pod.assert_readable("/data/tls/key", data.content["key"])
