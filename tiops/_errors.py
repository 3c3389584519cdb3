"""The exceptions that tiops adds to Python's, and parts of their messages."""

import linecache
import sys
import traceback

NAMESPACES = ("tiops", "tiops.linalg", "tiops.fft", "tiops.special", "tiops.nn.functional", "tiops.random")


class DeviceError(RuntimeError, ValueError):
    """A device is missing, or cannot be used in this process."""


class AxisError(ValueError, IndexError):
    """An axis is out of range. NumPy's error is both of these, too."""


class GradientError(RuntimeError):
    """A gradient was asked for that the tape cannot give."""


class LostGradient(GradientError, TypeError, BufferError):
    """A tensor that needs a gradient is refused, where NumPy's functions raise TypeError and DLPack BufferError."""


class TraceError(TypeError, RuntimeError):
    """Something needs a value, or changes memory, where only a graph is being built."""


class CopyError(BufferError, ValueError):
    """DLPack needs a copy where one was forbidden. The Array API standard names both of these errors for that."""


class TooLarge(MemoryError):
    """Memory ran out, or would have, and the message names the op."""


def called(op: str) -> str:
    """Return the public function that the user called, such as `eye`, of which an op may be just one step."""
    public = {name for module in NAMESPACES for name in getattr(sys.modules.get(module), "__all__", ())}
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not frame.f_globals.get("__name__", "").startswith("tiops."):
            break
        op = frame.f_code.co_name if frame.f_code.co_name in public else op
    return op


def user_line() -> str:
    """Return where the innermost code that is neither tiops's nor NumPy's has got to, for a message."""
    for frame, number in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("tiops", "numpy"):
            text = linecache.getline(path := frame.f_code.co_filename, number).strip()
            return f"at {path}:{number}" + f" (`{text}`)" * bool(text)
    return "at an unknown line"


def out_of_memory(op: str, error: MemoryError) -> TooLarge:
    """Return the error of NumPy or of the pool, which do not know the op, with its name."""
    return error if isinstance(error, TooLarge) else TooLarge(f"{called(op)}: {error}")


def shown(number: int) -> str:
    """Return an integer for a message. Python refuses to print a very long one."""
    return str(number) if abs(number) < 10**40 else f"about {'-' * (number < 0)}2**{number.bit_length() - 1}"
