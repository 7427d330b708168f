"""What the kubelet demands of a plugin's name and of its NodeGetInfo, before it makes any call."""

import re
from collections.abc import Iterator

from mountgate.csi.messages import NodeInfo

_LONGEST_NAME, _LONGEST_DOMAIN, _LONGEST_NODE_ID = 63, 253, 256
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_LABEL_WORD = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def _is_label_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    is_domain = _DOMAIN.fullmatch(prefix) and len(prefix) <= _LONGEST_DOMAIN
    return bool(_LABEL_WORD.fullmatch(name) and (is_domain or not slash))


def objections(name: str, node: NodeInfo) -> Iterator[str]:
    """Yield a sentence for each reason that the kubelet has not to register a plugin."""
    if len(name) > _LONGEST_NAME or not _DOMAIN.fullmatch(name.lower()):
        yield (
            f"Its name, {name!r}, must be a domain name of at most {_LONGEST_NAME} characters, "
            "with only letters, digits, dashes and dots."
        )
    if not node.node_id:
        yield "NodeGetInfo answered with an empty `node_id`."
    if len(node.node_id.encode()) > _LONGEST_NODE_ID:
        yield f"Its `node_id` has more than {_LONGEST_NODE_ID} bytes."
    for key, value in node.segments.items():
        if not _is_label_key(key) or (value and not _LABEL_WORD.fullmatch(value)):
            yield f"Its topology, {key!r}: {value!r}, cannot be a label of the Node."
