"""Edits to a DLPack capsule that nobody has taken yet. The structures follow dlpack.h, as far as they are needed."""

import ctypes
from typing import Any

UINT16, BFLOAT16 = (1, 16, 1), (4, 16, 1)  # a DLDataType's code, bits and lanes
_IS_COPIED = 2
_PLAIN, _VERSIONED = b"dltensor", b"dltensor_versioned"

# Prototypes of our own, since those on `ctypes.pythonapi` are shared with every other library.
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _versioned(capsule: Any) -> _Versioned | None:
    if not _is_named(capsule, _VERSIONED):
        return None
    managed = _Versioned.from_address(_address(capsule, _VERSIONED))
    return managed if managed.major == 1 else None  # another major version may be laid out differently


def retype(capsule: Any, old: tuple[int, int, int], new: tuple[int, int, int]) -> bool:
    """Change a capsule's dtype if it is `old`, and return whether it was."""
    if (managed := _versioned(capsule)) is not None:
        tensor = managed.tensor
    elif _is_named(capsule, _PLAIN):
        tensor = _Tensor.from_address(_address(capsule, _PLAIN))
    else:
        return False
    if (tensor.code, tensor.bits, tensor.lanes) != old:
        return False
    tensor.code, tensor.bits, tensor.lanes = new
    return True


def mark_copied(capsule: Any) -> None:
    if (managed := _versioned(capsule)) is not None:
        managed.flags |= _IS_COPIED
