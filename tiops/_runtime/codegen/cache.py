"""Where compiled kernels are kept between runs: a file each, put in place whole, with no index and no lock."""

import hashlib
import os
import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from tiops._runtime.codegen.intrinsics import BITCODE
from tiops._runtime.codegen.options import COMPILER_OPTIONS

MOST_BYTES = 512 << 20
SUFFIX = ".tic"
SCRATCH = "tiops-process-"  # starts the name of a running process's own folder
_OURS = "taichi-[0-9]*-" + "[0-9a-f]" * 12  # the folders of all releases
_ABANDONED = 7 * 86400  # seconds after which such a folder is taken for that of a process that was killed


def root() -> Path:
    if chosen := os.environ.get("TIOPS_CACHE_DIR"):
        return Path(os.path.abspath(chosen))
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual)
    return Path(os.devnull if base == usual else os.path.abspath(base), "tiops")  # with no home, a path that is none


def folder() -> Path:
    """Return the folder of the kernels that this installation can use. It may not exist.

    Taichi keys a kernel by its code, but not by the bitcode linked into it nor by all compiler options. So the
    folder is named after what the key leaves out.
    """
    unkeyed = BITCODE.read_bytes() + repr(sorted(COMPILER_OPTIONS.items())).encode()
    return root() / f"taichi-{version('taichi')}-{hashlib.sha256(unkeyed).hexdigest()[:12]}"


def is_writable(path: Path) -> bool:
    """Make a folder if that can be done, and return whether files can be added to it."""
    with suppress(OSError):
        path.mkdir(parents=True, exist_ok=True)
        return os.access(path, os.W_OK | os.X_OK)
    return False


def _found(top: Path, pattern: str) -> dict[Path, os.stat_result]:
    found = {}
    with suppress(OSError):
        for path in top.glob(pattern):
            with suppress(OSError):  # another process may be removing it
                found[path] = path.stat()
    return found


def entries(top: Path) -> dict[Path, os.stat_result]:
    """Return the kernels of every release under a root."""
    return _found(top, f"{_OURS}/*{SUFFIX}")


def add(files: Iterable[Path], target: Path) -> None:
    """Move kernels into a folder, over any of the same name, and then keep the cache within its bound."""
    if (files := list(files)) and is_writable(target):
        for file in files:
            with suppress(OSError):
                file.replace(target / file.name)
        with suppress(OSError):
            trim(target.parent, MOST_BYTES)


def trim(top: Path, most: int) -> None:
    """Remove the kernels that were used longest ago, down to some bytes. Files that are not tiops's are left."""
    kernels = entries(top)
    excess = sum(status.st_size for status in kernels.values()) - most
    for path in sorted(kernels, key=lambda path: max(kernels[path].st_atime, kernels[path].st_mtime)):
        if excess > 0 or not most:
            path.unlink(missing_ok=True)
            excess -= kernels[path].st_size
    for path, status in _found(top, f"{SCRATCH}*").items():
        if status.st_mtime < time.time() - _ABANDONED:
            shutil.rmtree(path, ignore_errors=True)
    for path in _found(top, _OURS):
        with suppress(OSError):
            path.rmdir()  # only if it is empty
