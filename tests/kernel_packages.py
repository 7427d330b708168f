"""Make kernel packages, with the distributions' own tools."""

import contextlib
import hashlib
import http.server
import shutil
import struct
import subprocess
import threading
from functools import partial

from tests.commandline import program

SPEC = """
Name: {name}
Version: {version}
Release: 1
Summary: A kernel for a test
License: GPL-2.0
AutoReqProv: no
%define __os_install_post %{{nil}}
%define _build_id_links none
%define _binary_payload w1.gzdio
%description
%install
cp -a '{tree}'/. %{{buildroot}}
%files
/*
"""
CONTROL = "Package: kernel\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n"


def image(release):
    """Return the header of a bzImage, with no kernel after it."""
    header = bytes(0x202) + b"HdrS" + bytes(8) + struct.pack("<H", 0x100)
    return header.ljust(0x300, b"\0") + f"{release} (builder) #1\0".encode()


def module(release, *needs):
    return f"\x7fELF\0depends={','.join(needs)}\0vermagic={release} SMP \0".encode()


def tree(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def deb(path, files):
    root = tree(path.with_suffix(".tree"), {**files, "DEBIAN/control": CONTROL.encode()})
    subprocess.run([program("dpkg-deb"), "-Zgzip", "-z1", "--build", root, path], check=True)
    return path


def rpm(path, files, name="kernel", version="1"):
    root = tree(path.with_suffix(".tree"), files)
    (top := path.with_suffix(".build")).mkdir()
    (spec := top / "kernel.spec").write_text(SPEC.format(name=name, version=version, tree=root))
    settings = [f"--define=_topdir {top}", f"--define=_dbpath {top}/db", "--target=x86_64"]
    subprocess.run([program("rpmbuild"), "--quiet", "-bb", *settings, spec], check=True)
    shutil.move(next(top.glob("RPMS/*/*.rpm")), path)
    return path


@contextlib.contextmanager
def served(directory):
    """Yield the address of a web server on loopback."""
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def with_checksum(url, path):
    return f"{url}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}"
