"""Prepare pytest-xdist workers on other machines, which have mountgate at the same path."""

import dataclasses
import os
import shlex
from collections.abc import Sequence
from typing import Any

import pytest


def prepare(config: pytest.Config, specs: Sequence[Any]) -> None:
    """Have nothing copied to remote workers, and give them paths in a form that xdist lets by.

    xdist would copy pytest into the worker's directory, and refuses any argument that is the
    path of something that it has not copied.
    """
    if all(spec.popen for spec in specs):
        return
    session: Any = config.pluginmanager.get_plugin("dsession")
    session.nodemanager.roots.clear()
    for spec in specs:
        if spec.chdir == "pyexecnetcache":  # xdist's default, for a spec that names none.
            spec.chdir = os.getcwd()
    paths = [os.path.join(config.invocation_params.dir, argument) for argument in config.args]
    arguments = (
        f"--config-file={config.inipath}",
        f"--rootdir={config.rootpath}",
        "-pmountgate.plugin",
        f"--override-ini=addopts={shlex.join([*config.getini('addopts'), *paths])}",
        f"-k={config.option.keyword}",
    )
    config.invocation_params = dataclasses.replace(config.invocation_params, args=arguments)
