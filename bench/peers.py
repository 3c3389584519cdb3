"""The libraries that are compared, behind one interface. Each is imported only in its own process."""

import os
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
from scipy import special

Function = Callable[..., Any]
_COMMON = "abs", "exp", "log", "sqrt", "add", "sum"


class MissingError(Exception):
    """A library lacks a device, a dtype or an op. Its cell stays empty, and the message is printed."""


class Functions(SimpleNamespace):
    """A library's functions under common names: those of `module` that have them already, and the rest."""

    def __init__(self, module: Any, *names: str, **rest: Function) -> None:
        super().__init__(**{name: getattr(module, name) for name in (*_COMMON, *names)}, **rest)

    def __getattr__(self, name: str) -> Function:
        raise MissingError(f"has no {name}")


class Peer:
    """An eager library whose results are ready when it returns them. Subclasses say how theirs differs."""

    xp: Functions
    respellings: tuple[tuple[str, Function], ...] = ()  # other usual ways to write an op; the fastest is timed
    random_state: tuple[Any, ...] = ()  # the further arguments of `xp.bernoulli`
    synchronize: Callable[[], Any] | None = None

    def put(self, array: np.ndarray) -> Any:
        return np.array(array)

    def get(self, array: Any) -> np.ndarray:
        return np.asarray(array)

    def finished(self, function: Function) -> Function:
        """Return a function that returns only when its results are ready."""
        if (synchronize := self.synchronize) is None:
            return function
        return lambda *inputs: (function(*inputs), synchronize())[0]

    def single(self, function: Function) -> Function:
        """Return the way to run a function of one op."""
        return self.finished(function)

    def fused(self, function: Function) -> Function:
        """Return the way to run a function of many ops, which returns a tuple."""
        return self.finished(function)

    def value_and_grad(self, function: Function, argnums: tuple[int, ...]) -> Function:
        raise MissingError("has no gradients")


class Tiops(Peer):
    def __init__(self, threads: int, device: str) -> None:
        import tiops

        tiops.set_device(device)
        self.tiops, self.device, self.value_and_grad = tiops, device, tiops.value_and_grad
        self.synchronize = None if device == "cpu" else tiops.synchronize
        self.xp = Functions(
            tiops,
            *("erf", "relu", "sigmoid", "pow", "nextafter", "bernoulli", "max", "softmax", "sort"),
            gelu=tiops.nn.functional.gelu,
            ndtr=tiops.special.ndtr,
            log_ndtr=tiops.special.log_ndtr,
            contiguous=partial(tiops.asarray, copy=True),
        )

    def put(self, array):
        return self.tiops.to_tensor(array)

    def get(self, array):
        assert array.device == self.device
        return np.asarray(array)

    def fused(self, function):
        return self.finished(self.tiops.jit(function))


class EagerTiops(Tiops):
    fused = Peer.fused


class NumPy(Peer):
    """NumPy and SciPy run all but matmul on one thread, whatever they are allowed."""

    def __init__(self, threads: int, device: str) -> None:
        rng = np.random.default_rng(0)
        self.respellings = (("sigmoid", lambda x: 1 / (1 + np.exp(-x))), ("relu", lambda x: x.clip(0)))
        self.xp = Functions(
            np,
            *("pow", "nextafter", "max", "sort"),
            **{name: getattr(special, name) for name in ("erf", "softmax", "ndtr", "log_ndtr")},
            relu=lambda x: np.maximum(x, 0),
            sigmoid=special.expit,
            bernoulli=lambda p: (rng.random(p.shape, p.dtype) < p).astype(p.dtype),
            gelu=lambda x: x * special.ndtr(x),
            contiguous=np.ascontiguousarray,
        )


class Torch(Peer):
    def __init__(self, threads: int, device: str) -> None:
        os.environ["PYTORCH_ENABLE_MPS_FALLBACK"] = "0"  # or an op that Metal lacks runs on the CPU
        import torch

        torch.set_num_threads(threads)
        self.torch, self.device = torch, "cuda" if device == "vulkan" else device
        if device != "cpu":
            backend = getattr(torch, self.device)
            if not backend.is_available():
                raise MissingError(f"has no {self.device} device here")
            self.synchronize = backend.synchronize

        def by_comparing(p):
            wide = torch.promote_types(p.dtype, torch.float32)  # a 16-bit draw is too coarse for a small p
            return (torch.rand_like(p, dtype=wide) < p).to(p.dtype)

        self.respellings = (("bernoulli", by_comparing),)
        self.xp = Functions(
            torch,
            *("erf", "relu", "sigmoid", "pow", "nextafter", "bernoulli", "softmax"),
            max=torch.amax,
            sort=lambda x: torch.sort(x).values,
            gelu=torch.nn.functional.gelu,
            ndtr=torch.special.ndtr,
            log_ndtr=torch.special.log_ndtr,
            contiguous=torch.Tensor.contiguous,
        )

    def put(self, array):
        if self.device == "mps" and array.dtype in (np.float64, np.complex128):
            raise MissingError(f"has no {array.dtype} on mps")
        if array.dtype == ml_dtypes.bfloat16:
            return self.put(array.astype(np.float32)).bfloat16()
        return self.torch.tensor(array, device=self.device)

    def get(self, array):
        assert array.device.type == self.device
        if array.dtype == self.torch.bfloat16:
            return self.get(array.float()).astype(ml_dtypes.bfloat16)
        return array.numpy(force=True)

    def value_and_grad(self, function, argnums):
        def run(*inputs):
            inputs = [x.detach().requires_grad_(i in argnums) for i, x in enumerate(inputs)]
            value = function(*inputs)
            return value.detach(), self.torch.autograd.grad(value, [inputs[i] for i in argnums])

        return run


class Jax(Peer):
    """JAX has no setting for threads: it takes the cores that the process may use, which `run.py` limits."""

    def __init__(self, threads: int, device: str) -> None:
        import jax
        import jax.numpy as jnp

        jax.config.update("jax_cpu_enable_async_dispatch", False)  # every call is awaited, so spare it the hand-over
        try:
            self.device = jax.devices("cpu" if device == "cpu" else "gpu")[0]
        except RuntimeError:
            raise MissingError("has no GPU here") from None
        jax.config.update("jax_default_device", self.device)
        jax.config.update("jax_default_matmul_precision", "highest")  # not TF32, on a GPU
        self.jax, self.value_and_grad = jax, jax.value_and_grad
        self.random_state = (jax.random.key(0),)  # an argument, or the draw could be folded into a constant
        self.respellings = (("relu", lambda x: jnp.maximum(x, 0)),)
        self.xp = Functions(
            jnp,
            *("pow", "nextafter", "max"),
            **{name: getattr(jax.nn, name) for name in ("relu", "sigmoid", "softmax")},
            **{name: getattr(jax.scipy.special, name) for name in ("ndtr", "log_ndtr")},
            erf=jax.lax.erf,
            bernoulli=lambda p, key: jax.random.bernoulli(key, p).astype(p.dtype),
            sort=partial(jnp.sort, stable=False),
            gelu=partial(jax.nn.gelu, approximate=False),
            contiguous=lambda x: x,  # every result is
        )

    def put(self, array):
        self.jax.config.update("jax_enable_x64", array.dtype in (np.float64, np.complex128))
        return self.jax.numpy.array(array).block_until_ready()

    def finished(self, function):
        return lambda *inputs: function(*inputs).block_until_ready()

    def single(self, function):
        return self.finished(self.jax.jit(function))

    def fused(self, function):
        jitted = self.jax.jit(function)
        return lambda *inputs: [result.block_until_ready() for result in jitted(*inputs)]


class Mlx(Peer):
    def __init__(self, threads: int, device: str) -> None:
        import mlx.core as mx
        from mlx import nn

        if device != "cpu" and not mx.metal.is_available():
            raise MissingError("has no Metal device here")
        mx.set_default_device(mx.cpu if device == "cpu" else mx.gpu)
        self.mx, self.value_and_grad = mx, mx.value_and_grad
        self.xp = Functions(
            mx,
            *("erf", "sigmoid", "max", "softmax", "sort", "contiguous"),
            relu=lambda x: mx.maximum(x, 0),
            pow=mx.power,
            bernoulli=lambda p: mx.random.bernoulli(p).astype(p.dtype),
            gelu=nn.gelu,
            ndtr=lambda x: (1 + mx.erf(x * 0.5**0.5)) / 2,  # its log would be wrong in the tail, so no log_ndtr
        )

    def put(self, array):
        if array.dtype in (np.float64, np.complex128):
            raise MissingError(f"has no {array.dtype} on mps")
        if array.dtype == ml_dtypes.bfloat16:
            return self.finished(self.put(array.astype(np.float32)).astype)(self.mx.bfloat16)
        return self.mx.array(array)

    def get(self, array):
        if array.dtype == self.mx.bfloat16:
            return np.asarray(array.astype(self.mx.float32)).astype(ml_dtypes.bfloat16)
        return np.asarray(array)

    def finished(self, function):
        def run(*inputs):
            results = function(*inputs)
            self.mx.eval(results)  # computes them, and waits
            return results

        return run

    def fused(self, function):
        return self.finished(self.mx.compile(function))


class CuPy(Peer):
    def __init__(self, threads: int, device: str) -> None:
        import cupy
        from cupyx.scipy import special

        if device == "cpu" or not cupy.is_available():
            raise MissingError("has no device here")
        rng = cupy.random.default_rng(0)
        self.cupy, self.get, self.synchronize = cupy, partial(cupy.asnumpy, order="A"), cupy.cuda.Device().synchronize
        self.xp = Functions(
            cupy,
            *("nextafter", "max", "sort"),
            **{name: getattr(special, name) for name in ("erf", "softmax", "ndtr", "log_ndtr")},
            relu=lambda x: cupy.maximum(x, 0),
            sigmoid=special.expit,
            pow=cupy.power,
            bernoulli=lambda p: (rng.random(p.shape, np.promote_types(p.dtype, np.float32)) < p).astype(p.dtype),
            gelu=lambda x: x * special.ndtr(x),
            contiguous=cupy.ascontiguousarray,
        )

    def put(self, array):
        if array.dtype == ml_dtypes.bfloat16:
            raise MissingError("is not given bfloat16, which it supports only in part")
        return self.cupy.asarray(array)


class NumExpr(Peer):
    """It has formulas of its own, in `workloads.py`."""

    def __init__(self, threads: int, device: str) -> None:
        import numexpr

        numexpr.set_num_threads(threads)


PEERS = {
    "tiops": Tiops,
    "tiops-eager": EagerTiops,
    "numpy": NumPy,
    "torch": Torch,
    "jax": Jax,
    "mlx": Mlx,
    "cupy": CuPy,
    "numexpr": NumExpr,
    "copy": NumPy,
}
