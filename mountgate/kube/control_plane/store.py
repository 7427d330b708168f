"""Read and write the API server's etcd. This runs beside it.

Going back to a snapshot undoes all that a plugin has done, whatever its kind and its finalizers.
The server has no cache, so it sees that at once.
"""

import base64
import contextlib
import http.client
import json
from typing import Any

from mountgate.kube.manifest.objects import Document

Snapshot = dict[str, str]
"""Each key with its value, both in base64."""

_ADDRESS = "127.0.0.1:2379"
_SERVERS_OWN = b"/registry/leases/kube-system/apiserver-"


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _call(method: str, **fields: object) -> Any:
    with contextlib.closing(http.client.HTTPConnection(_ADDRESS)) as connection:
        connection.request("POST", f"/v3/kv/{method}", json.dumps(fields))
        if (response := connection.getresponse()).status != http.HTTPStatus.OK:
            raise ConnectionError(f"etcd answered {response.read()!r}")
        return json.load(response)


def snapshot() -> Snapshot:
    found = _call("range", key=_encoded("/registry/"), range_end=_encoded("/registry0"))["kvs"]
    return {
        each["key"]: each["value"]
        for each in found
        if not base64.b64decode(each["key"]).startswith(_SERVERS_OWN)
    }


def restore(wanted: Snapshot) -> None:
    now = snapshot()
    for key in now.keys() - wanted.keys():
        _call("deleterange", key=key)
    for key, value in wanted.items() - now.items():
        _call("put", key=key, value=value)


def put_pod(pod: Document) -> None:
    """Store a pod as it is. The server would give it a uid of its own choosing."""
    key = "/registry/pods/{namespace}/{name}".format(**pod["metadata"])
    _call("put", key=_encoded(key), value=_encoded(json.dumps(pod)))
