"""The exceptions that tiops adds to Python's."""


class DeviceError(RuntimeError, ValueError):
    """A device is missing, or cannot be used in this process."""


class AxisError(ValueError, IndexError):
    """An axis is out of range. NumPy's error is both of these, too."""


class GradientError(RuntimeError):
    """A gradient was asked for that the tape cannot give."""


class TraceError(TypeError, RuntimeError):
    """Something needs a value, or changes memory, where only a graph is being built."""


class CopyError(BufferError, ValueError):
    """DLPack needs a copy where one was forbidden. The Array API standard names both of these errors for that."""


def shown(number: int) -> str:
    """Return an integer for a message. Python refuses to print a very long one."""
    return str(number) if abs(number) < 10**40 else f"of {int(number).bit_length()} bits"
