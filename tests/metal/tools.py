"""Runs the outside programs, and keeps what they make."""

import hashlib
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tiops._runtime.codegen import kernel_cache


class ToolError(Exception):
    """A program is missing, or refused its input."""


def find(program):
    if path := shutil.which(program):
        return Path(path)
    raise ToolError(f"{program} is not installed; `make system` installs it")


def run(program, *arguments, stdin=b""):
    done = subprocess.run([find(program), *arguments], input=stdin, capture_output=True, timeout=600)
    if done.returncode:
        raise ToolError(f"{program} failed: {(done.stderr + done.stdout).decode(errors='replace')[:2000]}")
    return done.stdout


@cache
def stamp(program):
    """Return something that changes when a program is upgraded. Not all of them print a version."""
    status = find(program).stat()
    return status.st_size, status.st_mtime_ns


def cached(suffix, key, make):
    """Return the file that `make(path)` writes, which it does once for each key."""
    folder = kernel_cache.root() / "metal-tests"
    path = folder / (hashlib.sha256(repr(key).encode()).hexdigest()[:32] + suffix)
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:  # so that no other process sees half a file
            make(draft := Path(scratch, path.name))
            draft.replace(path)
    return path
