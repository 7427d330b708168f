"""The command that starts the plugin in a script."""

from functools import partial

from mountgate.csi.node_with_plugin import NodeWithPlugin
from mountgate.csi.subject import PluginSubject
from mountgate.node.sandbox.process import Command
from mountgate.trial.reproducers import shell
from mountgate.trial.reproducers.script import NoReproducer


def command(csi: NodeWithPlugin) -> str:
    subject = csi.machine.subject
    assert isinstance(subject, PluginSubject)
    if isinstance(entry := subject.plugin.entry, Command):
        return entry.line
    if not (subject.is_builtin and isinstance(entry, partial)):
        raise NoReproducer("The plugin has no command line.")
    flaws, *has_disks = entry.args
    kind = ["--disks"] if any(has_disks) else ["--shares"] if entry.keywords.get("shares") else []
    return shell.words("python3", "-m", entry.func.__module__, *kind, *flaws)
