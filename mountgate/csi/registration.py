"""What the kubelet demands of a plugin's name and of its NodeGetInfo, before it makes any call."""

import re
from collections.abc import Iterator

from mountgate.csi.messages import NodeInfo
from mountgate.kube.manifest.volume_fields import LABEL_KEY, LABEL_WORD, SUBDOMAIN

_LONGEST_NAME, _LONGEST_NODE_ID = 63, 256


def _matches(pattern: str, text: str) -> bool:
    return bool(re.fullmatch(pattern, text, re.ASCII))


def objections(name: str, node: NodeInfo) -> Iterator[str]:
    """Yield a sentence for each reason that the kubelet has not to register a plugin."""
    if len(name) > _LONGEST_NAME or not _matches(SUBDOMAIN, name.lower()):
        yield (
            f"Its name, {name!r}, must be a domain name of at most {_LONGEST_NAME} characters, "
            "with only letters, digits, dashes and dots."
        )
    if not node.node_id:
        yield "NodeGetInfo answered with an empty `node_id`."
    if len(node.node_id.encode()) > _LONGEST_NODE_ID:
        yield f"Its `node_id` has more than {_LONGEST_NODE_ID} bytes."
    for key, value in node.segments.items():
        if not _matches(LABEL_KEY, key) or (value and not _matches(LABEL_WORD, value)):
            yield f"Its topology, {key!r}: {value!r}, cannot be a label of the Node."
