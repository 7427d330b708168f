import json
import shlex
from xml.etree import ElementTree

import pytest

from tests.commandline import CONTROL, Mountgate

MARKUP = "<script>document.title='ran'</script><img src=x> ]]> [bold]x[/bold] | *y*"
HOSTILE = f"printf '%s\\033[2J\\000\\377\\n' {shlex.quote(MARKUP)}"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hostile")
    files = ["--junit", "report.xml", "--html", "report.html"]
    return directory, Mountgate(directory).check(
        "--teardown-cmd", HOSTILE, "--keep-going", "-k", "too-much", *files
    )


def test_terminal_keeps_text_as_text(hostile):
    _, run = hostile

    assert f"{MARKUP}\\x1b[2J\\x00" in run.stdout
    assert "\x1b" not in run.stdout


def test_junit_is_well_formed_and_counts_what_rejects(hostile):
    directory, run = hostile
    suite = ElementTree.parse(directory / "report.xml").find("testsuite")

    assert int(suite.get("tests")) == len(run.results)
    assert int(suite.get("failures")) == len(run.ids("failed"))
    assert MARKUP in suite.find(f"testcase[@name='{CONTROL}']/failure").text


def test_failures_with_one_message_are_grouped(hostile):
    _, run = hostile

    assert len(run.ids("failed")) > 10
    assert run.stdout.count("FAILED") < len(run.ids("failed")) / 2 + 1
    assert "more with the same " in run.stdout


def test_unlike_faults_are_not_grouped(mountgate):
    run = mountgate.check("--sut", "kubelet-1.9", "-k", "native", "--cycles", 2)

    messages = {run.results[id]["message"] for id in run.ids("failed")}
    assert len(messages) > 3
    for message in messages:
        assert "/" in message
        assert message in run.stdout


@pytest.mark.examples
def test_pages_in_a_browser(hostile):
    from playwright.sync_api import sync_playwright

    from tests.commandline import program

    directory, run = hostile
    Mountgate(directory)("compare", "report.json", "report.json", "--html", "both.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        for name in ("report.html", "both.html"):
            page, requests = browser.new_page(viewport={"width": 420, "height": 800}), []
            page.on("request", lambda request, seen=requests: seen.append(request.url))
            page.goto((directory / name).as_uri())

            assert requests == [page.url]
            assert page.title().startswith("mountgate: ")
            assert page.locator("script, img").count() == 0
            assert MARKUP in page.locator("pre", has_text="[bold]").first.text_content()
            assert page.locator(".verdict b").first.inner_text() == "REJECTED"
            assert page.locator("tr:visible").count() == len(run.results) + 1
            assert page.evaluate("document.documentElement.scrollWidth") <= 420
        browser.close()


def test_failure_carries_its_evidence_and_repeats(mountgate):
    id = "nested/inner-volume-survives-syncs/native"
    result = mountgate.check("--sut", "reference+prunes-foreign-paths", "-k", id).results[id]

    assert result["claim"].startswith("A volume mounted inside another")
    assert (result["cycle"], result["cycles"]) == (1, 10)
    assert result["mounts"] == ["- /secrets/more  tmpfs ro"]
    assert result["files"] == ["- /secrets/more/secret"]
    assert result["report"] == "kubernetes/kubernetes#57421"
    again = mountgate.check(*shlex.split(result["repeat"])[2:])
    assert again.results[id]["message"] == result["message"]


def test_inconclusive_run_is_not_green_in_junit(mountgate, tmp_path):
    mountgate("check", "-k", "no-such-scenario", "--junit", "report.xml")

    assert ElementTree.parse(tmp_path / "report.xml").find("testsuite").get("errors") == "1"


def test_compare_makes_one_table(mountgate, tmp_path):
    minimal = {"format": 1, "verdict": "rejected", "implementation": "a|<b>", "kernel": "k"}
    minimal["results"] = [{"id": "x/y", "profile": "writer", "level": "core", "outcome": "failed"}]
    (tmp_path / "minimal.json").write_text(json.dumps(minimal))
    mountgate.check("-k", CONTROL)

    run = mountgate("compare", "report.json", "minimal.json", "--markdown", "table.md")

    rows = [line.split() for line in run.stdout.splitlines()]
    assert [CONTROL, "core", "ok", "-"] in rows
    assert ["x/y", "core", "-", "FAIL"] in rows
    markdown = (tmp_path / "table.md").read_text()
    assert markdown.startswith("| scenario | level | reference | a\\|\\<b\\> |\n")


def test_compare_refuses_what_is_no_report(mountgate, tmp_path):
    (tmp_path / "other.json").write_text('{"format": 1}')
    run = mountgate("compare", "other.json")

    assert run.status == 2
    assert "other.json is not a mountgate report" in run.stderr


def test_report_to_standard_output(mountgate):
    run = mountgate("check", "-k", CONTROL, "--json", "-")

    assert json.loads(run.stdout)["verdict"] == "accepted"
    assert "ACCEPTED" in run.stderr


def test_long_values_are_shown_from_where_they_differ(mountgate):
    run = mountgate.check("--sut", "reference+compares-one-buffer", "-k", "largest and secret")

    assert r"is b'0\n' from byte 1048574 in the container; expected b'1\n'" in run.stdout
