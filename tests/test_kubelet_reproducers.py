"""Scripts of manifests and kubectl. Those that are run need root, containerd, runc and busybox."""

import contextlib
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from mountgate.harness import Node, Volume, Walk, objects
from mountgate.pods.reproducers import checks, diagnosis, printing, steps, trimming, writing
from mountgate.pods.reproducers.journal import KeptJournal
from mountgate.pods.reproducers.spelling import Paths
from mountgate.run.config import builtin
from mountgate.run.subjects.kubernetes import KubernetesOptions
from mountgate.trial.pool import Pool
from mountgate.trial.reproducers.script import NoReproducer
from mountgate.trial.surroundings import Surroundings
from tests.commandline import TOP

MAIN = steps.Place("app", "main")
FINDINGS = TOP / "docs" / "findings" / "kubernetes"


@pytest.fixture(scope="module")
def pool():
    with contextlib.closing(Pool()) as made:
        yield made


@pytest.fixture
def failed(pool):
    """Keep the journal of a built-in node. That gives a script, but nowhere to run it."""

    def run(scenario, subject="reference"):
        with pool.live_machine(builtin(subject), shared=False) as machine:
            node = Node(machine)
            node.journal = journal = KeptJournal(machine)
            node.sandbox = journal.sandbox
            with pytest.raises(AssertionError) as failure, node.harm_judged():
                scenario(node)
            case = trimming.trimmed(diagnosis.diagnosed(journal, node.pods, failure.value))
            paths = Paths(case.steps, machine.root.real, node.scratch, ())
            text = printing.script(case, paths, shortens=True).text
        assert subprocess.run(["sh", "-n"], input=text, text=True).returncode == 0
        return case, text

    return run


def manifests(text):
    """Return what the script's own shell gives to kubectl."""
    documents = re.findall(r"(?ms)^kubectl \w+ --validate=false -f - (<<.*?^EOF$)", text)
    program = "dir=/mnt/here\n" + "".join(f"cat {each}\necho ---\n" for each in documents)
    printed = subprocess.check_output(["sh"], input=program, text=True)
    return [*filter(None, yaml.safe_load_all(printed))]


def test_a_plain_assert_becomes_the_check_and_passing_updates_are_left_out(failed):
    def scenario(node):
        node.run(Volume("emptyDir").at("/data"), name="bystander")
        pod = node.run((data := Volume("configMap", {"key": b"0"})).at("/data"))
        for value in (b"1", b"2", b"3"):
            pod.update(data, {"key": value})
        assert pod.files("/data") == {"key": b"4"}

    case, text = failed(scenario)

    assert case.check == checks.Shows(MAIN, [{"/data/key": b"4"}])
    assert [each.get("data") for each in manifests(text)] == [{"key": "0"}, None, {"key": "3"}]
    assert "$root" not in text


def test_an_assert_on_something_else_is_not_taken_for_an_earlier_comparison(failed):
    def scenario(node):
        pod = node.run(Volume("configMap", {"key": b"0"}).at("/data"))
        assert not pod.files("/data") == {"key": b"other"}  # noqa: SIM201
        assert node.entries("/nowhere")

    with pytest.raises(NoReproducer, match="a check that kubectl lacks"):
        failed(scenario)


def test_text_stays_text_and_a_secret_is_replaced(failed):
    odd, password = b"$(touch /x) `id` \\ '\"\nEOF\n", b"correct-horse-battery-9"

    def scenario(node):
        node.write(f"{node.scratch}/file", b"x")
        config = Volume("configMap", {"odd": odd, "long": b"ab" * 500}, name="config")
        host = Volume("hostPath", host_path=node.scratch, name="host")
        pod = node.run(config.at("/a"), Volume("secret", {"key": password}).at("/b"), host.at("/c"))
        assert pod.read("/b/other") == {"/b/other": password}

    _, text = failed(scenario)

    config, secret, pod = manifests(text)
    assert config["data"]["odd"].encode() == odd
    assert len(config["data"]["long"]) == 1000 > max(map(len, text.splitlines()))
    assert password.decode() not in text
    assert f"printf {secret['stringData']['key']} | cksum" in text
    assert pod["spec"]["volumes"][2]["hostPath"]["path"] == "/mnt/here"


def test_a_walk_is_checked_against_what_its_objects_promise(failed):
    def scenario(node):
        walk = Walk(node)
        walk.start(objects(Volume("configMap", {"key": b"0"}).at("/data")))
        walk.update("ConfigMap", "data", {"key": b"1"})

    case, _ = failed(scenario, "reference+compares-sizes")

    assert case.check == checks.Shows(MAIN, [{"/data/key": b"1"}])


def test_lost_data_needs_the_node_and_takes_its_commands_from_variables(failed):
    def scenario(node):
        with node.run(Volume("emptyDir").at("/data")).orphaned("in-empty-dir", "same-disk"):
            node.sync()

    case, text = failed(scenario, "kubernetes-1.34")

    assert case.check.path.endswith("/rows.db")
    assert text.index('sh -c "$STOP_KUBELET"') < text.index("mount --bind")
    assert text.count("mount --bind") == 1
    assert "Run this as root on the only node" in text


def test_a_host_path_is_made_although_the_check_is_of_another_path(failed):
    def scenario(node):
        node.write(f"{node.scratch}/logs/theirs", b"x")
        host = Volume("hostPath", host_path=node.scratch, name="host")
        pod = node.run(Volume("emptyDir").at("/data"), host.at("/logs", sub_path="logs"))
        directory = pod.directory()
        with node.stopped():
            pod.delete()
        pod.assert_gone(directory)

    case, text = failed(scenario, "kubernetes-1.34")

    assert isinstance(case.check, checks.Goes)
    assert text.index('mkdir -p "$dir"/logs') < text.index("kind: Pod")


def test_without_an_api_server_the_run_says_why_nothing_is_saved(mountgate, tmp_path):
    done = mountgate(
        *("check", "--sut", "kubernetes-1.34", "--reproducers", str(tmp_path / "scripts")),
        *("--level", "strict", "-k", "nested-start/under-read-only-empty-dir"),
    )

    assert "there is no API server to try that against" in " ".join(done.stdout.split())
    assert not list(tmp_path.glob("scripts/*"))


@pytest.mark.kubernetes
def test_scripts_tell_a_faulty_kubelet_from_a_sound_one(mountgate, tmp_path):
    def tried(text):
        subject, _ = KubernetesOptions(kubernetes="1.34.3").subjects(Surroundings(), None)
        with contextlib.closing(Pool()) as pool:
            return writing.run(text, pool, subject)

    fixed_since = (FINDINGS / "atomic-writer" / "deleted-key-not-restored.sh").read_text()
    with ThreadPoolExecutor() as threads:
        sound = threads.submit(tried, fixed_since)
        mountgate(
            *("check", "--kubernetes", "1.34.3", "--reproducers", str(tmp_path / "scripts")),
            *("--level", "strict", "-k", "nested-start/under-read-only-empty-dir"),
        )

    assert sound.result().status == 0, sound.result().output
    (script,) = tmp_path.glob("scripts/*.sh")  # It is saved only if it has exited 1.
    assert manifests(script.read_text())[-1]["spec"]["containers"][0]["image"] == "alpine:3.20"
    for variables in ({}, {"THROWAWAY": "yes", "SUBJECT": "false"}):
        assert subprocess.run(["/bin/sh", script], env=variables).returncode == 125
