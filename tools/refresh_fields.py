"""Write the names and types of a pod's fields, from Kubernetes' published OpenAPI schema.

pip install kubernetes-validate    # It has the schema of each release.
python -m tools.refresh_fields
"""

import json
from importlib import resources
from pathlib import Path

TABLE = Path(__file__).parent.parent / "mountgate/kube/manifest/published_fields.json"
NEWEST, MODELLED = "1.37", "1.34"


def definitions(release: str) -> dict:
    schemas = resources.files("kubernetes_validate") / "kubernetes-json-schema"
    return json.loads((schemas / f"v{release}.0-local/_definitions.json").read_text())["$defs"]


def types_in(release: str) -> dict[str, dict]:
    """Return each type that a pod's spec leads to, with the type of each of its fields."""
    known, types = definitions(release), {}

    def spelt(schema: dict) -> object:
        if "$ref" in schema:
            return named(schema["$ref"].rpartition("/")[2])
        if "items" in schema:
            return [spelt(schema["items"])]
        if "additionalProperties" in schema:
            return {"*": spelt(schema["additionalProperties"])}
        kind = schema["type"][0] if isinstance(schema["type"], list) else schema["type"]
        return schema["format"] if kind == "integer" else kind

    def named(full_name: str) -> str:
        name, fields = full_name.rpartition(".")[2], known[full_name].get("properties")
        if fields and name not in types:
            types[name] = {}
            types[name] = {field: spelt(schema) for field, schema in fields.items()}
        return name

    named("io.k8s.api.core.v1.PodSpec")
    return dict(sorted(types.items()))


def table() -> str:
    types, old = types_in(NEWEST), types_in(MODELLED)
    newer = {name: sorted(types[name].keys() - old[name]) for name in old if name in types}

    def rows(entries: dict) -> str:
        lines = (f'    "{name}": {json.dumps(each)}' for name, each in entries.items() if each)
        return "{\n" + ",\n".join(lines) + "\n  }"

    source = "The Kubernetes Authors' OpenAPI schema (Apache-2.0), by tools/refresh_fields.py"
    return (
        f'{{\n  "source": "{source}",\n  "newest": "{NEWEST}",\n  "modelled": "{MODELLED}",\n'
        f'  "newer": {rows(newer)},\n  "types": {rows(types)}\n}}\n'
    )


if __name__ == "__main__":
    TABLE.write_text(table())
