"""Tell whether a workload's pods are replaced when one of its objects changes."""

import re

from mountgate.commands.replay.volumes import OBJECT_KINDS, Object
from mountgate.kube.manifest.workloads import Workload

_CHECKSUM = re.compile(r"(?i)checksum|hash|sha(1|256)|digest|rollme|config-?version")
_DIGEST = re.compile(r"[0-9a-f]{32,128}")
_RELOADER = re.compile(r"(?:(configmap|secret)\.)?reloader\.stakater\.com/(auto|reload|search)")
_WAVE = "wave.pusher.com/update-on-config-change"
_HASHED_NAME = re.compile(r".+-([245-9bcdfghkmt]{10}|(?=[a-f]*\d)[0-9a-f]{8,64})")
"""As kustomize and some charts make them: other content gets another name."""


def _is_about(annotation: str, kind: str) -> bool:
    named = [each for each in OBJECT_KINDS.values() if each.lower() in annotation.lower()]
    return not named or kind in named


def follows(workload: Workload, changed: Object) -> bool:
    if not changed.is_secret_or_config_map:
        return False
    own = workload.metadata.peek("annotations")
    for key, value in (workload.metadata.peek("labels") | own).items():
        is_checksum = _CHECKSUM.search(key) or _DIGEST.fullmatch(str(value))
        if is_checksum and key != "pod-template-hash" and _is_about(key, changed.kind):
            return True
    for key, value in (workload.annotations | own).items():
        is_reloader = (key == _WAVE or _RELOADER.fullmatch(key)) and _is_about(key, changed.kind)
        if is_reloader and {"true", changed.name} & {*re.split(r"\s*,\s*", str(value))}:
            return True
    return bool(_HASHED_NAME.fullmatch(changed.name))
