"""What NumPy's ufuncs do with tensors."""

from typing import Any

import numpy as np

from tiops._core.tensor import Tensor

# `array + tensor` arrives as a call of np.add. Each ufunc behind an operator, with Tensor's method for it, and the
# method for when the tensor is on the right.
_OPERATORS = {
    **{
        getattr(np, ufunc): (f"__{name}__", f"__r{name}__")
        for ufunc, name in [
            *[("add", "add"), ("subtract", "sub"), ("multiply", "mul"), ("divide", "truediv"), ("power", "pow")],
            *[("floor_divide", "floordiv"), ("remainder", "mod"), ("divmod", "divmod")],
            *[("bitwise_and", "and"), ("bitwise_or", "or"), ("bitwise_xor", "xor")],
            *[("left_shift", "lshift"), ("right_shift", "rshift"), ("matmul", "matmul")],
        ]
    },
    np.equal: ("__eq__", "__eq__"),
    np.not_equal: ("__ne__", "__ne__"),
    np.less: ("__lt__", "__gt__"),
    np.less_equal: ("__le__", "__ge__"),
    np.greater: ("__gt__", "__lt__"),
    np.greater_equal: ("__ge__", "__le__"),
}


def call(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Run an operator in tiops. Anything else, such as np.exp or `array += tensor`, runs in NumPy on the host."""
    if method == "__call__" and not options and ufunc in _OPERATORS:
        (x, y), (direct, reflected) = inputs, _OPERATORS[ufunc]
        return getattr(x, direct)(y) if isinstance(x, Tensor) else getattr(y, reflected)(x)
    if any(isinstance(item, Tensor) for item in options.get("out", ())):
        raise TypeError(f"np.{ufunc.__name__}: `out` cannot be a tensor")
    if any(isinstance(item, Tensor) and item.requires_grad for item in inputs):
        raise TypeError(f"np.{ufunc.__name__}: NumPy would lose this tensor's gradient; use tiops, or .detach() it")

    def on_host(item: Any) -> Any:
        return np.asarray(item) if isinstance(item, Tensor) else item

    return getattr(ufunc, method)(*map(on_host, inputs), **{name: on_host(item) for name, item in options.items()})
