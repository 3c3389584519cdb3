"""An array library whose ops are Taichi kernels, for Apple's Metal, Vulkan, CUDA and the CPU."""

from tiops import mps, nn, special, testing
from tiops._autograd.tape import no_grad
from tiops._core.tensor import Tensor
from tiops._dtypes import (
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    uint8,
    uint16,
    uint32,
    uint64,
)
from tiops._dtypes import bool_ as bool
from tiops._errors import DeviceError, GradientError
from tiops._ops.activation import relu, sigmoid
from tiops._ops.arithmetic import *  # noqa: F403
from tiops._ops.arithmetic import add, divide, multiply, negative, positive, subtract
from tiops._ops.bitwise import *  # noqa: F403
from tiops._ops.comparison import equal, greater, greater_equal, less, less_equal, not_equal, where
from tiops._ops.conversion import asarray, astype, synchronize, to_tensor
from tiops._ops.creation import full, ones, zeros
from tiops._ops.division import *  # noqa: F403
from tiops._ops.error_function import erf
from tiops._ops.exponential import *  # noqa: F403
from tiops._ops.exponential import exp
from tiops._ops.extrema import *  # noqa: F403
from tiops._ops.floating import *  # noqa: F403
from tiops._ops.floating import nextafter
from tiops._ops.hyperbolic import *  # noqa: F403
from tiops._ops.inverse import *  # noqa: F403
from tiops._ops.logarithm import *  # noqa: F403
from tiops._ops.logarithm import log
from tiops._ops.parts import abs, conj, imag, real, sign
from tiops._ops.powers import *  # noqa: F403
from tiops._ops.powers import pow, sqrt, square
from tiops._ops.reduction import mean, sum
from tiops._ops.rounding import *  # noqa: F403
from tiops._ops.sampling import bernoulli, rand, seed
from tiops._ops.trigonometric import *  # noqa: F403
from tiops._runtime.devices import (
    device_guard,
    devices,
    get_device,
    is_bfloat16_supported,
    is_compiled_with_cuda,
    is_compiled_with_mps,
    set_device,
)
from tiops._runtime.places import CPUPlace, CUDAPlace, MPSPlace, Place

__version__ = "0.1.0"

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "DeviceError",
    "GradientError",
    "MPSPlace",
    "Place",
    "Tensor",
    "abs",
    "add",
    "asarray",
    "astype",
    "bernoulli",
    "bfloat16",
    "bool",
    "complex64",
    "complex128",
    "conj",
    "device_guard",
    "devices",
    "divide",
    "equal",
    "erf",
    "exp",
    "float16",
    "float32",
    "float64",
    "full",
    "get_default_dtype",
    "get_device",
    "greater",
    "greater_equal",
    "imag",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_bfloat16_supported",
    "is_compiled_with_cuda",
    "is_compiled_with_mps",
    "less",
    "less_equal",
    "log",
    "mean",
    "mps",
    "multiply",
    "negative",
    "nextafter",
    "nn",
    "no_grad",
    "not_equal",
    "ones",
    "positive",
    "pow",
    "rand",
    "real",
    "relu",
    "seed",
    "set_default_dtype",
    "set_device",
    "sigmoid",
    "sign",
    "special",
    "sqrt",
    "square",
    "subtract",
    "sum",
    "synchronize",
    "testing",
    "to_tensor",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "where",
    "zeros",
]
