"""Tell a mount whose daemon or server has gone from files that are gone."""

import contextlib
import errno
import os
from collections.abc import Iterator

from mountgate.errors import DeadMount

_ANSWERS = (errno.ENOTCONN, errno.ECONNABORTED, errno.ESTALE, errno.EIO, errno.EHOSTDOWN)


def is_sign(error: OSError) -> bool:
    return error.errno in _ANSWERS


def failure(path: str, number: int, whose: str = "") -> DeadMount:
    mount = f"The {whose}'s mount" if whose else f"The mount that holds {path}"
    return DeadMount(
        f"{mount} is dead: it answers {errno.errorcode[number]} ({os.strerror(number)}), "
        "as when its FUSE daemon or its server has gone.",
        mounts=[f"! {path}"],
    )


@contextlib.contextmanager
def reported(path: str = "", whose: str = "") -> Iterator[None]:
    """Turn such an answer in the block into `DeadMount`, at this path or else the error's own."""
    try:
        yield
    except OSError as error:
        if is_sign(error) and (path or isinstance(error.filename, str)):
            raise failure(path or error.filename, error.errno or 0, whose) from None
        raise


def holds(path: str) -> bool:
    """Tell whether a path cannot be reached, because it lies on a dead mount."""
    try:
        os.lstat(path)
    except OSError as error:
        return is_sign(error)
    return False


def assert_alive(directory: str, whose: str = "") -> None:
    """It is listed, since the kernel may answer a stat or an open from its cache."""
    with (
        contextlib.suppress(OSError),
        reported(directory, whose),
        os.scandir(directory) as entries,
    ):
        next(entries, None)
