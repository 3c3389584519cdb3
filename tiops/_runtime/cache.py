"""Where compiled kernels are kept between runs."""

import hashlib
import os
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from tiops._runtime.intrinsics import BITCODE
from tiops._runtime.options import COMPILER_OPTIONS

_STALE_SECONDS = 600  # Taichi holds its lock only while it reads or writes the cache


def root() -> Path:
    if chosen := os.environ.get("TIOPS_CACHE_DIR"):
        return Path(chosen)
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "tiops")


def folder() -> Path | None:
    """Return a folder for Taichi's offline cache, or None if there is no writable one.

    Taichi keys an entry by the kernel's code, but not by the bitcode linked into it nor by all compiler
    options. So the folder is private to tiops, and named after what the key leaves out.
    """
    unkeyed = BITCODE.read_bytes() + repr(sorted(COMPILER_OPTIONS.items())).encode()
    path = root() / f"taichi-{version('taichi')}-{hashlib.sha256(unkeyed).hexdigest()[:12]}"
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    # A process that is killed as it exits, as a Dask worker may be, leaves a lock that disables the cache for good.
    with suppress(OSError):
        if time.time() - (lock := path / "ticache.lock").stat().st_mtime > _STALE_SECONDS:
            lock.unlink()
    return path.resolve() if os.access(path, os.W_OK) else None
