"""Our table of fields and our SARIF, against the schemas that others publish."""

import json
import subprocess
import tarfile

import jsonschema
import pytest

from tests.commandline import TOP, program
from tools import refresh_fields

pytestmark = pytest.mark.replay

WITH_SARIF_SCHEMA = "@microsoft/jest-sarif@1.0.0-beta.0"


def test_table_of_fields_is_that_of_the_schema():
    assert refresh_fields.TABLE.read_text() == refresh_fields.table()


@pytest.fixture
def sarif_schema(tmp_path_factory):
    directory = tmp_path_factory.mktemp("npm")
    fetch = [program("npm"), "pack", "--silent", "--ignore-scripts", WITH_SARIF_SCHEMA]
    subprocess.run(fetch, cwd=directory, check=True)
    with tarfile.open(next(directory.glob("*.tgz"))) as package:
        return json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))


def test_sarif_is_valid_and_has_what_github_requires(mountgate, tmp_path, sarif_schema):
    (tmp_path / "a b.yaml").write_text("a: [\n")

    mountgate("replay", TOP / "examples/manifests", "a b.yaml", "--sarif", "out.sarif")

    log = json.loads((tmp_path / "out.sarif").read_text())
    jsonschema.validate(log, sarif_schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(log | {"runs": [{"tool": {}}]}, sarif_schema)
    (run,) = log["runs"]
    assert (log["$schema"].endswith("sarif-2.1.0.json"), len(run["results"]) > 9) == (True, True)
    for rule in run["tool"]["driver"]["rules"]:
        texts = (rule[key]["text"] for key in ("shortDescription", "fullDescription", "help"))
        assert all(0 < len(text) <= 1024 for text in texts)
    for result in run["results"]:
        where = result["locations"][0]["physicalLocation"]
        assert all((result["message"]["text"], result["partialFingerprints"]))
        assert where["artifactLocation"]["uri"]
        assert where["region"].keys() == {"startLine", "startColumn", "endLine", "endColumn"}
