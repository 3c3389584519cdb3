"""How Taichi sees the kernel cache: through a link that is this process's own.

Left to share a folder, Taichi waits for a lock file that a crash leaves behind for good, trusts an index that may be
torn, and never rewrites a corrupt kernel. It uses its folder in three ways, so the link leads to three places: to an
index made for this process when Taichi starts, to the shared kernels while it runs, and to an empty folder when it
stops and writes out what it compiled.
"""

import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tiops._runtime.bindings import ti
from tiops._runtime.codegen import cache

_WORD = struct.Struct("=Q").pack


def _index(folder: Path) -> bytes:
    """Return Taichi's `ticache.tcb` for a folder's kernels. Each has its key twice, then a size and two times."""
    keys = []
    with suppress(OSError):
        keys = [
            os.fsencode(name.removesuffix(cache.SUFFIX)) for name in os.listdir(folder) if name.endswith(cache.SUFFIX)
        ]
    body = struct.pack("=3H2Q", *ti.__version__, 0, len(keys))
    body += b"".join((_WORD(len(key)) + key) * 2 + bytes(24) for key in keys)
    return _WORD(8 + len(body)) + body


class CacheLink:
    def __init__(self) -> None:
        self._shared = cache.folder()
        self._own: Path | None = None
        self.works = False
        self.path = Path(os.path.abspath(os.sep))  # Taichi crashes at exit without a folder, even with its cache off
        with suppress(OSError):
            beside = self._shared.parent if cache.is_writable(self._shared.parent) else None
            self.path = self._own = Path(tempfile.mkdtemp(prefix=cache.SCRATCH, dir=beside))
            (self._own / "start").mkdir()
            (self._own / "start" / "ticache.tcb").write_bytes(_index(self._shared))
            (self._own / "link").symlink_to(self._own / "start", target_is_directory=True)
            self.path, self.works = self._own / "link", True

    def _lead_to(self, folder: Path) -> None:
        if self.works:
            with suppress(OSError):
                self.path.parent.mkdir(parents=True, exist_ok=True)  # the user may have emptied the cache
                self.path.unlink(missing_ok=True)
                self.path.symlink_to(folder, target_is_directory=True)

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
        cache.is_writable(written)
        self._lead_to(written)
        try:
            yield
            cache.add(written.glob(f"*{cache.SUFFIX}"), self._shared)
        finally:
            shutil.rmtree(self._own, ignore_errors=True)
