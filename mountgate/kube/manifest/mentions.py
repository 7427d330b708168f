"""Find the names of the objects that another object uses, or has something make."""

import re
from collections.abc import Iterator

from mountgate.kube.manifest import workloads
from mountgate.kube.manifest.located import Fields

_USING = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    **dict.fromkeys(("secret", "secretRef", "secretKeyRef", "imagePullSecrets"), "Secret"),
}
_MAKING_KEY = re.compile(r"(?i).*(secret|configmap)-?(name)?|name|.*serving-cert-secret-name")
_MAKING_WORD = re.compile(r"(?:secret-?name|create (?:secret \S+|configmap))[= ]+[\"']?([-.\w]+)")
_OF_A_CLAIM = re.compile(r"(?i)claim|pvc")
_NOT_MAKERS = ("rbac.authorization.k8s.io", "networking.k8s.io", "policy", "autoscaling")


def _strings(value: object, key: str = "", parent: str = "") -> Iterator[tuple[str, str, str]]:
    """Yield each string with its key and the key above that."""
    if isinstance(value, str):
        yield parent, key, value
    elif isinstance(value, list):
        for entry in value:
            yield from _strings(entry, key, parent)
    elif isinstance(value, Fields):
        for inner, entry in value.items():
            yield from _strings(entry, inner, key)


def of(document: Fields) -> Iterator[tuple[str, str]]:
    """Yield each name, with the kind that is used, or else `made` or only `named`.

    Operators name what they make after their own resource, or in a field such as `secretName`.
    """
    group = str(document.get("apiVersion")).rpartition("/")[0]
    is_custom = not workloads.is_builtin(document) and group not in _NOT_MAKERS
    if document["kind"] == "CustomResourceDefinition":
        return
    for parent, key, text in _strings(document):
        if key in ("command", "args"):
            yield from ((name, "made") for name in _MAKING_WORD.findall(text))
        elif parent in _USING and key in ("name", "secretName"):
            yield text, _USING[parent]
        elif _MAKING_KEY.fullmatch(key) and (is_custom or key != "name"):
            yield text, "made" if is_custom or parent in ("annotations", "tls") else "named"
        elif key == "resourceNames":
            yield text, "named"


def of_claims(document: Fields) -> Iterator[str]:
    """Yield each name by which an object may use a claim, or may have a program use it."""
    if document["kind"] in ("CustomResourceDefinition", "PersistentVolume", "Secret"):
        return
    is_custom = not workloads.is_builtin(document) and "." in str(document.get("apiVersion"))
    is_custom &= "k8s.io" not in str(document.get("apiVersion"))
    for parent, key, text in _strings(document):
        if parent in ("metadata", "labels", "matchLabels", "selector"):
            continue
        if (
            is_custom
            or key == "value"
            or _OF_A_CLAIM.search(parent if key == "name" else key)
            or parent in ("dataSource", "dataSourceRef")
        ):
            yield text[:253]
        elif parent == "data" or key in ("command", "args"):
            for line in filter(_OF_A_CLAIM.search, text.splitlines()):
                yield from re.findall(r"[a-z0-9][-.a-z0-9]{0,252}", line)
    for template in document.peek("spec").mappings("volumeClaimTemplates"):
        yield f"{workloads.name_of(template)}-{workloads.name_of(document)}-0"
