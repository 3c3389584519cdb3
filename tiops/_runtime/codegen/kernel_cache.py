"""Where compiled kernels are kept between runs: a file each, put in place whole, with no index and no lock."""

import hashlib
import os
import shutil
import struct
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tiops._runtime.bindings import COMPILER_OPTIONS, ti
from tiops._runtime.codegen.intrinsics import BITCODE

MOST_BYTES = 512 << 20
SUFFIX = ".tic"
SCRATCH = "tiops-process-"  # starts the name of a running process's own folder
_OURS = "taichi-[0-9]*-" + "[0-9a-f]" * 12  # the folders of all releases
_ABANDONED = 7 * 86400  # seconds after which such a folder is taken for that of a process that was killed
_WORD = struct.Struct("=Q").pack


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


def _index(shared: Path) -> bytes:
    """Return Taichi's `ticache.tcb` for a folder's kernels. Each has its key twice, then a size and two times."""
    keys = []
    with suppress(OSError):
        keys = [os.fsencode(name.removesuffix(SUFFIX)) for name in os.listdir(shared) if name.endswith(SUFFIX)]
    body = struct.pack("=3H2Q", *ti.__version__, 0, len(keys))
    body += b"".join((_WORD(len(key)) + key) * 2 + bytes(24) for key in keys)
    return _WORD(8 + len(body)) + body


class CacheLink:
    """How Taichi sees the cache: through a link that is this process's own.

    Left to share a folder, Taichi waits for a lock file that a crash leaves behind for good, trusts an index that may
    be torn, and never rewrites a corrupt kernel. It uses its folder in three ways, so the link leads to three places:
    to an index made for this process when Taichi starts, to the shared kernels while it runs, and to an empty folder
    when it stops and writes out what it compiled.
    """

    def __init__(self) -> None:
        self._shared = folder()
        self._own: Path | None = None
        self.works = False
        self.path = Path(os.path.abspath(os.sep))  # Taichi crashes at exit without a folder, even with its cache off
        with suppress(OSError):
            beside = self._shared.parent if is_writable(self._shared.parent) else None
            self.path = self._own = Path(tempfile.mkdtemp(prefix=SCRATCH, dir=beside))
            (self._own / "start").mkdir()
            (self._own / "start" / "ticache.tcb").write_bytes(_index(self._shared))
            (self._own / "link").symlink_to(self._own / "start", target_is_directory=True)
            self.path, self.works = self._own / "link", True

    def _lead_to(self, target: Path) -> None:
        if self.works:
            with suppress(OSError):
                self.path.parent.mkdir(parents=True, exist_ok=True)  # the user may have emptied the cache
                self.path.unlink(missing_ok=True)
                self.path.symlink_to(target, target_is_directory=True)

    def started(self, program: Any) -> None:
        program.make_aot_module_builder(program.config().arch, [])  # the cheapest call that has it read the index
        self._lead_to(self._shared)
        if self._own is not None:
            shutil.rmtree(self._own / "start", ignore_errors=True)

    @contextmanager
    def cut(self) -> Iterator[None]:
        """Have Taichi find no kernel, so that it compiles one anew."""
        self._lead_to(Path(os.devnull))
        try:
            yield
        finally:
            self._lead_to(self._shared)

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """Add what Taichi writes during a block to the cache. The link is of no use afterwards."""
        if self._own is None:
            yield
            return
        written = self._own / "stop"
        is_writable(written)
        self._lead_to(written)
        try:
            yield
            add(written.glob(f"*{SUFFIX}"), self._shared)
        finally:
            shutil.rmtree(self._own, ignore_errors=True)
