"""The memory limit of the container, or of any other Linux control group, that this process is in."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROCESS = Path("/proc/self")


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def _unescaped(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field))


def _limit_files() -> Iterator[Path]:
    """Yield the file of this process's group, and of each above it that is mounted, in cgroup v1 and v2."""
    entries = (line.split(":", 2) for line in _lines(PROCESS / "cgroup"))
    groups = {name: Path(entry[2]) for entry in entries if len(entry) == 3 for name in entry[1].split(",")}
    for line in _lines(PROCESS / "mountinfo"):
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        if system[0] == "cgroup2":
            group, name = groups.get(""), "memory.max"
        elif system[0] == "cgroup" and "memory" in system[-1].split(","):
            group, name = groups.get("memory"), "memory.limit_in_bytes"
        else:
            continue
        if group is not None and len(mount) > 4:
            root, folder = map(_unescaped, mount[3:5])
            inner = group.relative_to(root) if group.is_relative_to(root) and ".." not in group.parts else Path()
            yield from (folder / level / name for level in (inner, *inner.parents))


def memory_limits() -> Iterator[int]:
    """Yield each limit that holds for this process, in bytes."""
    for path in _limit_files():
        with suppress(IndexError, ValueError):  # a group without a limit has no file, or one that says "max"
            yield int(_lines(path)[0])
        if path.name == "memory.limit_in_bytes":  # only v1 tells of the groups above that a container cannot see
            for line in _lines(path.with_name("memory.stat")):
                if found := re.fullmatch(r"hierarchical_memory_limit (\d+)", line):
                    yield int(found[1])
