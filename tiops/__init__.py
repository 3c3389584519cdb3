"""An array library whose ops are Taichi kernels, for Apple's Metal, Vulkan, CUDA and the CPU."""

from math import e, inf, nan, pi

from numpy import newaxis

from tiops import _methods as _methods
from tiops import dygraph, fft, lib, linalg, mps, nn, random, special, static, testing
from tiops._composite.closeness import allclose, array_equal, isclose
from tiops._composite.differences import gradient
from tiops._composite.histogram import histogram
from tiops._composite.layers import log_softmax, softmax
from tiops._composite.moments import corrcoef, cov, nanstd, nanvar, std, var
from tiops._composite.skipping import nanargmax, nanargmin, nancumsum, nanmax, nanmean, nanmin, nanprod, nansum
from tiops._composite.softmax import logsumexp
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
from tiops._errors import DeviceError, GradientError, TraceError
from tiops._interop import public_names as _public_names
from tiops._interop.dlpack import from_dlpack
from tiops._interop.numpy.spellings import ndarray
from tiops._interop.pickling import _restore_tensor as _restore_tensor
from tiops._interop.pytorch import as_torch
from tiops._interop.storing import load, save
from tiops._ops.aliases import (
    absolute,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    bitwise_not,
    concatenate,
    conjugate,
    invert,
    left_shift,
    mod,
    power,
    right_shift,
    transpose,
    true_divide,
)
from tiops._ops.create.conversion import asarray, synchronize
from tiops._ops.create.filled import empty, empty_like, full, full_like, ones, ones_like, zeros, zeros_like
from tiops._ops.create.grids import diag, eye, identity, meshgrid, mgrid, ogrid, tril, triu
from tiops._ops.create.ranges import arange, linspace
from tiops._ops.create.scalars import astype
from tiops._ops.elementwise.arithmetic import add, divide, multiply, negative, positive, reciprocal, subtract
from tiops._ops.elementwise.bitwise import (
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
)
from tiops._ops.elementwise.clipping import clip, maximum, minimum
from tiops._ops.elementwise.comparison import equal, greater, greater_equal, less, less_equal, not_equal, where
from tiops._ops.elementwise.division import floor_divide, fmod, remainder
from tiops._ops.elementwise.exponential import exp, exp2, expm1
from tiops._ops.elementwise.floating import copysign, isfinite, isinf, isnan, nan_to_num, nextafter, signbit
from tiops._ops.elementwise.hyperbolic import cosh, sinh, tanh
from tiops._ops.elementwise.inverse import acos, acosh, asin, asinh, atan, atan2, atanh
from tiops._ops.elementwise.logarithm import log, log1p, log2, log10, logaddexp
from tiops._ops.elementwise.parts import abs, conj, imag, real, sign
from tiops._ops.elementwise.powers import cbrt, hypot, pow, rsqrt, sqrt, square
from tiops._ops.elementwise.rounding import ceil, floor, round, trunc
from tiops._ops.elementwise.trigonometric import cos, sin, tan
from tiops._ops.index.nonzeros import argwhere, flatnonzero, nonzero
from tiops._ops.index.put import bincount, put_along_axis
from tiops._ops.index.take import take, take_along_axis
from tiops._ops.inspection import API_VERSION as __array_api_version__
from tiops._ops.inspection import (
    __array_namespace_info__,
    can_cast,
    finfo,
    iinfo,
    isdtype,
    ndim,
    result_type,
    shape,
    size,
)
from tiops._ops.linalg.einsum import einsum
from tiops._ops.linalg.matmul import matmul
from tiops._ops.linalg.products import cross, dot, inner, kron, outer, tensordot, trace, vdot, vecdot
from tiops._ops.memory import empty_cache, memory_stats
from tiops._ops.nn.activation import relu, sigmoid
from tiops._ops.paddle import uniform
from tiops._ops.profiling import profile
from tiops._ops.random.choosing import multinomial, permutation
from tiops._ops.random.distributions import normal
from tiops._ops.random.sampling import bernoulli, rand, randint, randn, seed
from tiops._ops.reduce.extremes import all, amax, amin, any, argmax, argmin, count_nonzero, max, min, ptp
from tiops._ops.reduce.scans import cumprod, cumsum, cumulative_prod, cumulative_sum, diff, prod
from tiops._ops.reduce.sums import mean, sum
from tiops._ops.shape.assembling import (
    array,
    array_split,
    atleast_1d,
    atleast_2d,
    column_stack,
    hstack,
    ravel,
    split,
    vstack,
)
from tiops._ops.shape.joining import concat, stack, unstack
from tiops._ops.shape.repeating import broadcast_arrays, broadcast_shapes, pad, repeat, roll, tile
from tiops._ops.shape.views import (
    broadcast_to,
    copy,
    diagonal,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    permute_dims,
    reshape,
    squeeze,
    swapaxes,
)
from tiops._ops.sort.argsort import argsort
from tiops._ops.sort.quantiles import median, nanmedian, nanquantile, quantile
from tiops._ops.sort.search import searchsorted
from tiops._ops.sort.sets import isin, unique, unique_all, unique_counts, unique_inverse, unique_values
from tiops._ops.sort.sort import sort, topk
from tiops._ops.special.error_function import erf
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
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.custom import custom_vjp
from tiops._transforms.autograd.functional import grad, jvp, value_and_grad, vjp
from tiops._transforms.autograd.leaves import to_tensor
from tiops._transforms.autograd.modes import no_grad
from tiops._transforms.jit.function import jit
from tiops._transforms.loops.functions import checkpoint, cond, fori_loop, scan, while_loop
from tiops._transforms.vectorize.function import vectorize
from tiops._transforms.vmap.function import vmap
from tiops._transforms.vmap.jacobians import hessian, jacfwd, jacobian, jacrev

__version__ = "0.1.0"
from tiops._static.mode import disable_static, enable_static, in_dynamic_mode

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "DeviceError",
    "GradientError",
    "MPSPlace",
    "Place",
    "Tensor",
    "TraceError",
    "__array_api_version__",
    "__array_namespace_info__",
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "all",
    "allclose",
    "amax",
    "amin",
    "any",
    "arange",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "argmax",
    "argmin",
    "argsort",
    "argwhere",
    "array",
    "array_equal",
    "array_split",
    "as_torch",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "atleast_1d",
    "atleast_2d",
    "bernoulli",
    "bfloat16",
    "bincount",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bool",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "can_cast",
    "cbrt",
    "ceil",
    "checkpoint",
    "clip",
    "column_stack",
    "complex64",
    "complex128",
    "concat",
    "concatenate",
    "cond",
    "conj",
    "conjugate",
    "copy",
    "copysign",
    "corrcoef",
    "cos",
    "cosh",
    "count_nonzero",
    "cov",
    "cross",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "custom_vjp",
    "device_guard",
    "devices",
    "diag",
    "diagonal",
    "diff",
    "disable_static",
    "divide",
    "dot",
    "dygraph",
    "e",
    "einsum",
    "empty",
    "empty_cache",
    "empty_like",
    "enable_static",
    "equal",
    "erf",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "eye",
    "fft",
    "finfo",
    "flatnonzero",
    "flip",
    "float16",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "fmod",
    "fori_loop",
    "from_dlpack",
    "full",
    "full_like",
    "get_default_dtype",
    "get_device",
    "grad",
    "gradient",
    "greater",
    "greater_equal",
    "hessian",
    "histogram",
    "hstack",
    "hypot",
    "identity",
    "iinfo",
    "imag",
    "in_dynamic_mode",
    "inf",
    "inner",
    "int8",
    "int16",
    "int32",
    "int64",
    "invert",
    "is_bfloat16_supported",
    "is_compiled_with_cuda",
    "is_compiled_with_mps",
    "isclose",
    "isdtype",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "kron",
    "left_shift",
    "less",
    "less_equal",
    "lib",
    "linalg",
    "linspace",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logsumexp",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mean",
    "median",
    "memory_stats",
    "meshgrid",
    "mgrid",
    "min",
    "minimum",
    "mod",
    "moveaxis",
    "mps",
    "multinomial",
    "multiply",
    "nan",
    "nan_to_num",
    "nanargmax",
    "nanargmin",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "ndarray",
    "ndim",
    "negative",
    "newaxis",
    "nextafter",
    "nn",
    "no_grad",
    "nonzero",
    "normal",
    "not_equal",
    "ogrid",
    "ones",
    "ones_like",
    "outer",
    "pad",
    "permutation",
    "permute_dims",
    "pi",
    "positive",
    "pow",
    "power",
    "prod",
    "profile",
    "ptp",
    "put_along_axis",
    "quantile",
    "rand",
    "randint",
    "randn",
    "random",
    "ravel",
    "real",
    "reciprocal",
    "relu",
    "remainder",
    "repeat",
    "reshape",
    "result_type",
    "right_shift",
    "roll",
    "round",
    "rsqrt",
    "save",
    "scan",
    "searchsorted",
    "seed",
    "set_default_dtype",
    "set_device",
    "shape",
    "sigmoid",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "size",
    "softmax",
    "sort",
    "special",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "static",
    "std",
    "subtract",
    "sum",
    "swapaxes",
    "synchronize",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tensordot",
    "testing",
    "tile",
    "to_tensor",
    "topk",
    "trace",
    "transpose",
    "tril",
    "triu",
    "true_divide",
    "trunc",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "uniform",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "value_and_grad",
    "var",
    "vdot",
    "vecdot",
    "vectorize",
    "vjp",
    "vmap",
    "vstack",
    "where",
    "while_loop",
    "zeros",
    "zeros_like",
]

_public_names.publish()
