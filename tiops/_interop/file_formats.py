"""Arrays in .npy, .npz and .safetensors files. docs/storing.md describes what is stored."""

import io
import json
import math
import os
import struct
import zipfile
from collections.abc import Callable, Collection
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tiops import _dtypes
from tiops._dtypes import DType
from tiops._interop import safetensors_header as header
from tiops._ops.create.conversion import to_numpy
from tiops._shapes import Shape
from tiops._tensor.tensor import Tensor

Array: TypeAlias = NDArray[Any]
Items: TypeAlias = dict[str, Array | Tensor]
Loader: TypeAlias = Callable[[IO[bytes], DType, Shape], Array | Tensor]  # takes a file's next bytes

LONE_KEY = "arr_0"  # as np.savez names an array without a name
_METADATA = "__tiops__"
_VERSION = 3
_COMMENT = b"tiops "  # starts the comment of a zip file, which other readers pass over
_NESTED = _COMMENT + b'{"version": 3, "outline": "__tiops__"}'
_HEAD_BYTES = 1 << 14  # NumPy refuses a header of over 10,000
_CHUNK_BYTES = 1 << 22


class Unsupported(ValueError):
    """A file may be sound, but holds what this release cannot read."""


def _unsupported(what: str, dtype: object) -> Unsupported:
    return Unsupported(f"{what} has the dtype {dtype}, and a tensor has one of {', '.join(map(str, _dtypes.ALL))}")


class Metadata(NamedTuple):
    lone: bool  # whether a tensor was saved, and not a dict
    dtypes: dict[str, str]  # by key, in the dict's order
    outline: Any = None  # from `nesting`, unless the dict is a flat one of arrays

    @staticmethod
    def parse(text: str) -> "Metadata":
        match json.loads(text):
            case {"version": int(version)} if version > _VERSION:
                raise Unsupported(f"it has version {version}, and this release reads up to {_VERSION}; upgrade tiops")
            case {"version": 1, "lone": bool(lone), "dtypes": dict(dtypes)}:
                return Metadata(lone, dtypes)
            case {"version": 2, "lone": bool(lone)}:
                return Metadata(lone, {})
            case {"version": 3, "outline": dict(outline)}:
                return Metadata(False, {}, outline)
        raise ValueError("what should be tiops's metadata is not")

    def of_outline(self) -> str:
        return json.dumps({"version": 3, "outline": self.outline}, separators=(",", ":"))

    def restored(self, arrays: Items) -> Items:
        """Return them as they were saved. Another program may have added, dropped or replaced some since."""
        ordered = {key: arrays[key] for key in (*self.dtypes, *arrays) if key in arrays}
        for key, array in ordered.items():
            name = self.dtypes.get(key, array.dtype.name)
            if name not in map(str, _dtypes.ALL):
                raise _unsupported(repr(key), name)
            if name == "bfloat16" and array.dtype == np.uint16:
                ordered[key] = array.view(_dtypes.bfloat16)
        return ordered


_NO_METADATA = Metadata(False, {})


def _read_array(stream: IO[bytes], what: str, *, text: bool = False) -> Array:
    """Read a stream's first array. NumPy's reader would allocate whatever the header claims."""
    head = io.BytesIO(stream.read(_HEAD_BYTES))
    version = npy.read_magic(head)
    if version not in ((1, 0), (2, 0), (3, 0)):
        raise ValueError(f"{what} has the unknown .npy version {version}")
    # Version 3 differs from 2 only in how it encodes the names of fields.
    shape, fortran, dtype = npy.read_array_header_1_0(head) if version == (1, 0) else npy.read_array_header_2_0(head)
    if dtype == "V2":  # as MLX and NumPy write bfloat16. NumPy drops the byte order of such a dtype
        dtype = _dtypes.bfloat16.newbyteorder(">" if b">V2" in head.getvalue()[: head.tell()] else "=")
    if text and dtype.kind != "U" and dtype != np.uint8:
        raise ValueError(f"its entry {what} is not tiops's metadata")
    if not text and dtype.newbyteorder("=") not in _dtypes.CANONICAL:
        raise _unsupported(what, dtype)
    size, data = math.prod(shape) * dtype.itemsize, bytearray(head.read())
    while len(data) < size and (chunk := stream.read(min(size - len(data), _CHUNK_BYTES))):
        data += chunk
    if len(data) < size or min(shape, default=0) < 0:
        raise ValueError(f"{what} is {dtype} of shape {shape}, which takes {size} bytes, but has {len(data)}")
    array = np.frombuffer(data, dtype, math.prod(shape)).reshape(shape, order="F" if fortran else "C")
    return array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder("="))


def _dense(item: Array | Tensor) -> Array:
    """Writers call it on one item at a time, since it may fetch from the device."""
    return np.asarray(to_numpy(item, copy=None) if isinstance(item, Tensor) else item, order="C")


def _write_npy(file: IO[bytes], items: Items, metadata: Metadata) -> None:
    _write_array(file, _dense(items[LONE_KEY]))


def _write_array(stream: IO[bytes], array: Array) -> None:
    """NumPy's writer goes by way of C's stdio, which loses the reason for a failed write."""
    npy.write_array_header_1_0(stream, npy.header_data_from_array_1_0(array))
    stream.write(array.reshape(-1).view(np.uint8).data)


def _npz_objection(key: str, keys: Collection[str]) -> str | None:
    if key == _METADATA:
        return "is that of the metadata"
    if key.endswith(".npy") and (key[:-4] in keys or key[:-4] == _METADATA):
        return f"is one that NumPy would take for {key[:-4]!r}"
    if "\0" in key or len(f"{key}.npy".encode()) >= 1 << 16:
        return "has a NUL, or is too long, for a name in a zip file"
    return None


def _write_npz(file: IO[bytes], items: Items, metadata: Metadata) -> None:
    """np.savez takes the keys as keywords, so it cannot store one called `file` or `allow_pickle`."""
    with zipfile.ZipFile(file, "w") as archive:
        if metadata.outline is None:
            archive.comment = _COMMENT + json.dumps({"version": 2, "lone": metadata.lone}).encode()
        else:  # a comment holds only 64 KiB. This one makes older releases ask for an upgrade
            archive.comment = _NESTED
            items = {_METADATA: np.frombuffer(metadata.of_outline().encode(), np.uint8), **items}
        for key, item in items.items():
            member = zipfile.ZipInfo()  # dated 1980, so that equal tensors give equal files
            member.filename = f"{key}.npy"  # the constructor would change backslashes on Windows
            with archive.open(member, "w", force_zip64=True) as stream:
                _write_array(stream, _dense(item))


def _check_end(file: IO[bytes], archive: zipfile.ZipFile) -> None:
    """zipfile passes over a cut comment, and members that a damaged directory hides. The last record counts both."""
    file.seek(-22 - len(archive.comment), os.SEEK_END)
    signature, count, length = struct.unpack("<4s6xH8xH", file.read(22))
    found = len(archive.infolist())
    if signature == b"PK\5\6" and count not in (found & 0xFFFF, 0xFFFF):
        raise ValueError(f"its directory lists {found} of {count} entries")
    if signature == b"PK\5\6" and length != len(archive.comment):
        raise ValueError("its end is missing")


def _read_npz(file: IO[bytes]) -> tuple[Items, Metadata]:
    arrays: Items = {}
    metadata = _NO_METADATA
    with zipfile.ZipFile(file) as archive:
        _check_end(file, archive)
        if archive.comment.startswith(_COMMENT + b"{") and archive.comment != _NESTED:
            metadata = Metadata.parse(archive.comment.removeprefix(_COMMENT).decode())
        for member in archive.infolist():
            key = member.orig_filename.removesuffix(".npy")
            if key in arrays:
                raise ValueError(f"it has {key!r} twice")
            with archive.open(member) as stream:
                if key == _METADATA:  # where versions 1 and 3 have it
                    text = _read_array(stream, repr(key), text=True)
                    metadata = Metadata.parse(text.item() if text.dtype.kind == "U" else text.tobytes().decode())
                elif member.file_size or not member.is_dir():  # a zip tool lists folders too
                    arrays[key] = _read_array(stream, repr(key))
                while stream.read(_CHUNK_BYTES):  # the checksum is tested at the end
                    pass
        if archive.comment == _NESTED and metadata.outline is None:
            raise ValueError("its outline is missing")
    return arrays, metadata


def _read_numpy(file: IO[bytes], load: Loader) -> tuple[Items, Metadata]:
    """As in `np.load`, the contents decide: given an open file, NumPy writes either format under any name."""
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    return _read_npz(file) if is_zip else ({LONE_KEY: _read_array(file, "the array")}, Metadata(True, {}))


def _safetensors_objection(key: str, keys: Collection[str]) -> str | None:
    return "is that of the metadata" if key == header.METADATA else None


def _write_safetensors(file: IO[bytes], items: Items, metadata: Metadata) -> None:
    keys = sorted(items, key=lambda key: -items[key].itemsize)  # so that each is aligned
    entries = (header.Entry(key, header.CODES[items[key].dtype], items[key].shape) for key in keys)
    fields = {"version": 1, "lone": metadata.lone, "dtypes": metadata.dtypes}
    header.write(file, entries, {_METADATA: json.dumps(fields) if metadata.outline is None else metadata.of_outline()})
    for key in keys:
        file.write(_dense(items[key]).reshape(-1).view(np.uint8).data)


def _read_safetensors(file: IO[bytes], load: Loader) -> tuple[Items, Metadata]:
    entries, others = header.read(file)
    metadata = Metadata.parse(others[_METADATA]) if _METADATA in others else _NO_METADATA
    for key, code, _ in entries:
        if code not in header.DTYPES:
            raise _unsupported(repr(key), code)
    found = {key: load(file, header.DTYPES[code], shape) for key, code, shape in entries}
    return {key: found[key] for key in sorted(found)}, metadata


class Format(NamedTuple):
    write: Callable[[IO[bytes], Items, Metadata], None]
    read: Callable[[IO[bytes], Loader], tuple[Items, Metadata]]
    lacks: tuple[DType, ...] = ()
    objection: Callable[[str, Collection[str]], str | None] | None = None  # to a key; None if it has no keys


FORMATS = {
    ".npy": Format(_write_npy, _read_numpy),
    ".npz": Format(_write_npz, _read_numpy, (), _npz_objection),
    ".safetensors": Format(_write_safetensors, _read_safetensors, (_dtypes.complex128,), _safetensors_objection),
}
