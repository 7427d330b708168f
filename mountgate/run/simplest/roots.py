"""Guess which kubelet root a teardown was written for. Each guess is then tried."""

import contextlib
import os
import re
import shlex
import shutil

from mountgate.errors import SetupError, SubjectFailure
from mountgate.node.observe import files
from mountgate.node.sandbox.layout import KUBELET_ROOT
from mountgate.trial.machine import Machine

_OF_DISTRIBUTIONS = {
    "k0s": "/var/lib/k0s/kubelet",
    "microk8s": "/var/snap/microk8s/common/var/lib/kubelet",
    "openshift": "/var/lib/origin/openshift.local.volumes",
}
_LARGEST_SCRIPT = 1 << 20
_ASSIGNMENT = re.compile(r"""\b(\w+)(?: ?= ?|:[-=]|: )["']?((?:/|\$\{?\w)[\w./${}:-]*)""")
_VARIABLE = re.compile(r"\$\{\w+:?[-=]([^}]*)\}|\$\{?(\w+)\}?|\{\{ *(\w+) *\}\}")
_PATH = re.compile(r"(?<![\w./}])(?:/[\w.-]+){2,}")
_INSIDE = re.compile(r"/(pods|plugins)(/.*)?$")
_SYSTEM = re.compile(r"/(bin|sbin|usr|lib|lib64|etc|proc|sys|dev|run)/")


def scripts(machine: Machine, line: str) -> str:
    """Return the text of each file that a command line names, as the node has it."""
    texts = [line]
    with contextlib.suppress(OSError, ValueError, SetupError, SubjectFailure):
        call, search_path = machine.sandbox.call, machine.surroundings.environment()["PATH"]
        for word in shlex.split(line):
            path = call(shutil.which, word, path=search_path) if "/" not in word else None
            path = path or os.path.abspath(word)
            if call(os.path.isfile, path) and call(os.path.getsize, path) < _LARGEST_SCRIPT:
                content = call(files.content, path)
                if isinstance(content, bytes) and b"\0" not in content:
                    texts.append(content.decode(errors="replace"))
    return "\n".join(texts)


def _expanded(text: str) -> str:
    values = dict(_ASSIGNMENT.findall(text))

    def value(match: re.Match[str]) -> str:
        return match[1] or values.get(match[2] or match[3], match[0])[:200]

    for _ in range(3):
        text = _VARIABLE.sub(value, text)
    return text


def guesses(text: str) -> list[str]:
    """Return the directories that a script or its output names, the likeliest first."""
    named = [path for path in _PATH.findall(_expanded(text)) if not _SYSTEM.match(path)]
    likely = [
        *(_INSIDE.sub("", path) for path in named if _INSIDE.search(path)),
        *(path for path in named if path.endswith("kubelet")),
        *(root for name, root in _OF_DISTRIBUTIONS.items() if name in text),
    ]
    rest = [path for path in named if not os.path.splitext(path)[1]]
    return [path for path in dict.fromkeys((*likely, KUBELET_ROOT, *rest)) if path]
