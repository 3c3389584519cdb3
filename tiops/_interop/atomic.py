"""Replacing a file all at once."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


def _existing(target: str) -> os.stat_result | None:
    """Return the status of the file to be replaced. A rename would replace even what `open` may not write."""
    try:
        old = os.stat(target)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(old.st_mode) else errno.EINVAL, "Not a regular file")
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return old


def _inherit(path: str, old: os.stat_result) -> None:
    if hasattr(os, "chown"):
        for owner in (-1, old.st_uid):  # the group alone first, since only root may give a file away
            with suppress(OSError):
                os.chown(path, owner, old.st_gid)
    with suppress(OSError):  # some file systems have no modes
        os.chmod(path, stat.S_IMODE(old.st_mode))


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Give a new file, which takes the place of `path`, or of what that links to, if the block ends without error."""
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".tiops-{secrets.token_hex(8)}.tmp")
    try:
        old = _existing(target)
        mode = 0o666 if old is None else 0o600  # the old file may be private
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        if old is not None:
            _inherit(draft, old)
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno is not None:
            raise OSError(error.errno, error.strerror, path) from None  # the draft's name would mean nothing
        raise
