"""Programs from conda-forge, installed once into the cache."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from mountgate import cache
from mountgate.errors import SetupError

_CHANNELS = ["conda-forge"]


@contextlib.contextmanager
def _explained(action: str) -> Iterator[None]:
    if not importlib.util.find_spec("rattler"):
        raise SetupError(
            f"To {action}, mountgate needs its `kubernetes` extra: pip install py-rattler"
        )
    try:
        yield
    except Exception as error:  # py-rattler's exceptions have no common base.
        raise SetupError(f"Could not {action} from conda-forge: {error}") from None


def versions(package: str) -> set[str]:
    with _explained(f"list the versions of {package}"):
        import asyncio

        import rattler

        gateway = rattler.Gateway(cache.directory("conda-index"))
        found = asyncio.run(gateway.query(_CHANNELS, [rattler.Subdir.current()], [package], False))
        return {str(record.version) for records in found for record in records}


async def _install(specs: Sequence[str], prefix: Path, scratch: Path, final: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    gateway = rattler.Gateway(cache.directory("conda-index"))
    records = await rattler.solve(_CHANNELS, specs, gateway, virtual_packages=machine)
    # Some programs have the path of their libraries built in, and `prefix` is yet to be renamed.
    await rattler.install(
        records, prefix, cache_dir=scratch, show_progress=True, alternative_target_prefix=final
    )


def environment(name: str, specs: Sequence[str]) -> Path:
    """A directory with these packages."""

    def build(prefix: Path, scratch: Path) -> None:
        print(f"mountgate: installing {', '.join(specs)} from conda-forge", file=sys.__stderr__)
        with _explained(f"install {', '.join(specs)}"):
            import asyncio

            asyncio.run(_install(specs, prefix, scratch, cache.directory("conda") / name))

    return cache.entry("conda", name, build)
