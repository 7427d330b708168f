"""Print the changes to files and mounts that the kubelet, a pod or a scenario has made."""

import posixpath
from collections.abc import Iterator

from mountgate.csi.reproducer.words import Words
from mountgate.node.planting import operations as op
from mountgate.trial.reproducers import shell
from mountgate.trial.reproducers.script import NoReproducer


def directory_needed_by(operation: op.Operation) -> str | None:
    match operation:
        case op.MakeDirectory(path) | op.MountFilesystem(path):
            return path
        case op.WriteFile(path) | op.MakeLink(path):
            return posixpath.dirname(path)
    return None


def lines(operation: op.Operation, words: Words) -> Iterator[str]:
    """Another plugin leaves the node in another state, so no removal is recursive or must work."""
    word = words.word
    match operation:
        case op.MakeDirectory(path, mode):
            yield from [f"chmod 777 {word(path)}"] if mode == 0o777 else []
        case op.WriteFile(path, data):
            text = data.decode(errors="replace")
            is_text = text.isprintable() and text.isascii()
            content = f"printf %s {word(text)}" if is_text else shell.printf(data)
            yield f"{content} >{word(path)}; sync {word(path)}"
        case op.MakeLink(path, target):
            yield f"ln -sfn {word(target)} {word(path)}"
        case op.Remove(path, recursive):
            inside = f"{word(path)}/* " if recursive else ""
            yield f"rm -df {inside}{word(path)} 2>/dev/null || :"
        case op.MountFilesystem(path, fstype, source, options, 0):
            options = f" -o {word(options)}" if options else ""
            yield f"mount -t {word(fstype)}{options} {word(source)} {word(path)}"
        case op.BindMount(source, path, recursive):
            made = f"if [ -d {word(source)} ]; then mkdir -p {word(path)}"
            made = f"{made}; elif ! [ -e {word(path)} ]; then touch {word(path)}; fi\n"
            bind = f"mount --{'rbind' if recursive else 'bind'} {word(source)} {word(path)}"
            yield bind if source == path else made + bind
        case op.SetPropagation(path, kind, recursive):
            yield f"mount --make-{'r' if recursive else ''}{kind} {word(path)}"
        case op.Unmount(path):
            yield f"umount -lc {word(path)} || :"
        case _:
            raise NoReproducer(f"A script for a plugin cannot do {type(operation).__name__}.")
