"""The start of a safetensors file: a length, and that much JSON. The tensors' bytes follow, with no gaps."""

import json
import math
import os
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

from tiops import _dtypes
from tiops._shapes import MAX_RANK, Shape

METADATA = "__metadata__"
DTYPES = {
    {"bool": "BOOL", "bfloat16": "BF16"}.get(dtype.name, f"{dtype.kind.upper()}{8 * dtype.itemsize}"): dtype
    for dtype in _dtypes.ALL
    if dtype != _dtypes.complex128
}
CODES = {dtype: code for code, dtype in DTYPES.items()}
_MOST_BYTES = 100_000_000  # of JSON, as in the safetensors library


class Entry(NamedTuple):
    key: str
    code: str
    shape: Shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.code].itemsize


def write(file: IO[bytes], entries: Iterable[Entry], metadata: dict[str, str]) -> None:
    header: dict[str, Any] = {METADATA: metadata}
    end = 0
    for entry in entries:
        header[entry.key] = {
            "dtype": entry.code,
            "shape": entry.shape,
            "data_offsets": [end, end := end + entry.nbytes],
        }
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _MOST_BYTES:
        raise ValueError(f"save: in .safetensors, all but the tensors must fit {_MOST_BYTES:,} bytes; use .npz")
    file.write(len(text).to_bytes(8, "little") + text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("its header has a key twice")
    return found


def _placed(key: str, fields: Any) -> tuple[int, int, Entry]:
    match fields:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [int(start), int(end)]}:
            if len(shape) <= MAX_RANK and all(type(size) is int and 0 <= size < 2**63 for size in shape):
                return start, end, Entry(key, code, tuple(shape))
    raise ValueError(f"{key!r} is described as {fields!r}")


def read(file: IO[bytes]) -> tuple[list[Entry], dict[str, Any]]:
    """Return the entries in the order of their bytes, and the metadata. Each of a known dtype is wholly in the file."""
    length = int.from_bytes(file.read(8), "little")
    if (rest := os.fstat(file.fileno()).st_size - 8 - length) < 0 or length > _MOST_BYTES:
        raise ValueError(f"its header claims {length} bytes")
    header = json.loads(file.read(length).decode(), object_pairs_hook=_without_repeats)
    metadata, reached = header.pop(METADATA, None) or {}, 0
    placed = sorted(_placed(key, fields) for key, fields in header.items())
    for start, end, entry in placed:
        if start != reached or end < start or (entry.code in DTYPES and end - start != entry.nbytes):
            raise ValueError(f"{entry.key!r}, {entry.code} of shape {entry.shape}, cannot have bytes {start} to {end}")
        reached = end
    if reached != rest:
        raise ValueError(f"its tensors take {reached} bytes, and it has {rest}")
    return [entry for *_, entry in placed], metadata
