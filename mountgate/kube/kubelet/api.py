"""As much of a Kubernetes client as mountgate needs."""

import http.client
import json
import ssl
import time
from typing import Any

from mountgate.kube.kubelet.settings import PORT, TOKEN
from mountgate.kube.manifest.objects import Document

_IDLE_SECONDS = 30
"""The server hangs up after 90, which a node can spend waiting for its next scenario."""
_OF_THE_CLUSTER = {
    **dict.fromkeys(("Node", "PersistentVolume"), "/api/v1"),
    **dict.fromkeys(("CSIDriver", "VolumeAttachment"), "/apis/storage.k8s.io/v1"),
}


class Refused(Exception):
    """The API server answered, and said no."""


def path_of(document: Document) -> str:
    metadata, kind = document["metadata"], document["kind"]
    scope = _OF_THE_CLUSTER.get(kind) or f"/api/v1/namespaces/{metadata['namespace']}"
    return f"{scope}/{kind.lower()}s/{metadata['name']}"


class Api:
    def __init__(self, seconds: float) -> None:
        # The server signs its own certificate, and nothing else is on the node's loopback.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        self._connection = http.client.HTTPSConnection(
            "127.0.0.1", PORT, timeout=seconds, context=context
        )
        self._namespaces = {"default"}
        self._last_use = 0.0

    def _exchange(self, method: str, path: str, body: object = None) -> tuple[int, bytes]:
        patch = "json-patch+json" if isinstance(body, list) else "apply-patch+yaml"
        kind = patch if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": f"application/{kind}"}
        if time.monotonic() - self._last_use > _IDLE_SECONDS:
            self._connection.close()
        self._last_use = time.monotonic()
        try:
            self._connection.request(
                method, path, None if body is None else json.dumps(body), headers
            )
            response = self._connection.getresponse()
            return response.status, response.read()
        except http.client.HTTPException as error:
            self._connection.close()
            raise ConnectionError(repr(error)) from None
        except OSError:
            self._connection.close()
            raise

    def has(self, path: str) -> bool:
        try:
            return self._exchange("GET", path)[0] == http.HTTPStatus.OK
        except OSError:
            return False

    def call(self, method: str, path: str, body: object = None) -> Any:
        status, content = self._exchange(method, path, body)
        if status >= http.HTTPStatus.BAD_REQUEST:
            raise Refused(json.loads(content).get("message", f"status {status}"))
        return json.loads(content)

    def create(self, document: Document) -> Any:
        if (namespace := document["metadata"]["namespace"]) not in self._namespaces:
            if not self.has(f"/api/v1/namespaces/{namespace}"):
                self.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
            self._namespaces.add(namespace)
        return self.call("POST", path_of(document).rpartition("/")[0], document)

    def put(self, document: Document) -> None:
        if self.has(path_of(document)):
            self.call("PUT", path_of(document), document)
        else:
            self.create(document)

    def patch(self, document: Document, fields: dict[str, object], subresource: str = "") -> Any:
        """Set whole fields, named by JSON pointer."""
        steps = [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
        return self.call("PATCH", path_of(document) + subresource, steps)
