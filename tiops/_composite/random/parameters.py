"""What every method of the generator starts with: it reads and checks its parameters as NumPy does."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from tiops import _dtypes, _shapes, _trees
from tiops._dispatch import interpreters
from tiops._dispatch.apply import apply
from tiops._dispatch.inputs import device_of, from_array
from tiops._dispatch.kinds.draw import Draw
from tiops._dispatch.stream import BitGenerator
from tiops._dispatch.symbols import Symbol
from tiops._dtypes import DType, DTypeLike, float32, float64, int64
from tiops._ops.create.conversion import asarray
from tiops._ops.elementwise.checks import checked
from tiops._shapes import Shape, ShapeLike
from tiops._tensor.tensor import Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack

Size: TypeAlias = ShapeLike | None
Parameter: TypeAlias = Any  # a Python number, which is known on the host, or a tensor


class Rule(NamedTuple):
    """What NumPy refuses. `fails` takes NumPy arrays or tensors."""

    message: str  # with {0} for the parameter's name
    fails: Callable[..., Any]
    error: type[Exception] = ValueError


class Domain(NamedTuple):
    rules: tuple[Rule, ...] = ()
    dtype: DType = float64

    def but(self, message: str, fails: Callable[..., Any]) -> "Domain":
        return self._replace(rules=(*self.rules, Rule(message, fails)))


REAL = Domain()
POSITIVE = REAL.but("{0} <= 0", lambda x: x <= 0)
NOT_NEGATIVE = REAL.but("{0} < 0", lambda x: np.signbit(x) & (x == x))
PROBABILITY = REAL.but("{0} < 0, {0} > 1 or {0} is NaN", lambda x: ~((x >= 0) & (x <= 1)))
COUNT = Domain(dtype=int64).but("{0} < 0", lambda x: x < 0)


def is_traced(given: Any) -> bool:
    """Return whether data is, or has in a list, a tensor or a traced number."""
    return any(isinstance(leaf, Tensor | Symbol) for leaf in _trees.flatten(given)[0])


def read(op: str, name: str, given: Any, domain: Domain, device: str) -> Any:
    """Return a parameter as a tensor, or else as a NumPy array, which can be checked at once."""
    if isinstance(given, Tensor | np.ndarray) and not np.can_cast(given.dtype, domain.dtype):
        raise TypeError(f"{op}: {name} is {given.dtype}, which cannot be cast safely to {domain.dtype}")
    if given is None:  # which NumPy would convert to NaN
        raise TypeError(f"{op}: {name} must be made of {domain.dtype} numbers, got None")
    if is_traced(given):
        value: Any = asarray(given, domain.dtype, device=device)
    else:
        try:
            value = np.asarray(given, domain.dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise type(error)(f"{op}: {name} must be made of {domain.dtype} numbers ({error})") from None
    for rule in domain.rules:
        (value,) = enforced(op, rule._replace(message=rule.message.format(name)), device, value)
    return value


def placed(op: str, value: Any, device: str) -> Parameter:
    if isinstance(value, Tensor):
        return value
    return from_array(op, value, device, copy=interpreters.is_tracing()) if value.ndim else value.item()


def enforced(op: str, rule: Rule, device: str, *values: Any) -> list[Any]:
    """Return values that keep a rule. If one is a tensor, the check runs on its device, and it carries the fault."""
    at = next((at for at, value in enumerate(values) if isinstance(value, Tensor)), None)
    if at is None:
        with np.errstate(all="ignore"):
            if np.any(rule.fails(*values)):
                raise rule.error(f"{op}: {rule.message}")
        return [*values]
    holds = ~rule.fails(*(value.detach() if isinstance(value, Tensor) else value for value in values))
    return [*values[:at], checked(op, rule.message, holds, values[at], rule.error), *values[at + 1 :]]


class Draws(NamedTuple):
    """Makes one method's standard draws, all of one shape."""

    stream: BitGenerator
    shape: Shape
    device: str

    def __call__(self, op: Draw, *inputs: Parameter, dtype: DType = float64) -> Tensor:
        return apply(op, *inputs, device=self.device, shape=self.shape, dtype=dtype, generator=self.stream)

    def skip(self, count: int = 1) -> None:
        """Pass over draws that a number does not need, and a tensor might. So both leave the stream at one place."""
        for _ in range(count):
            interpreters.perform(self.stream._advance)

    def tensor(self, value: Parameter, dtype: DType = float64) -> Tensor:
        return asarray(value, dtype, device=self.device)


class Sampler:
    """The base of the classes that hold the generator's methods."""

    _stream: BitGenerator

    def _draws(self, op: str, size: Size, device: str, *shapes: Shape) -> Draws:
        """Take the parameters' shapes too."""
        common = _shapes.broadcast(op, shapes) if shapes else ()
        shape = common if size is None else _shapes.parse_shape(op, size)
        _shapes.check_broadcasts_to(op, common, shape)
        return Draws(self._stream, shape, device)

    def _start(
        self, op: str, size: Size, *rules: Rule, **parameters: tuple[Any, Domain]
    ) -> "tuple[Draws, Unpack[tuple[Parameter, ...]]]":
        """Return a method's `Draws`, and then its parameters. The `rules` take them all."""
        device = device_of([given for given, _ in parameters.values()])
        values = [read(op, name, *parameter, device) for name, parameter in parameters.items()]
        draw = self._draws(op, size, device, *(value.shape for value in values))
        for rule in rules:
            values = enforced(op, rule, device, *values)
        return draw, *(placed(op, value, device) for value in values)


def float_dtype(op: str, dtype: DTypeLike) -> DType:
    if (chosen := float64 if dtype is None or dtype is float else _dtypes.parse(op, dtype)) not in (float32, float64):
        raise TypeError(f"{op}: unsupported dtype {chosen}; it draws float32 and float64")
    return chosen


def size_for(op: str, out: Any, size: Size, dtype: DType) -> Size:
    """Return the size of a draw that may go into `out`."""
    if out is None:
        return size
    if not isinstance(out, Tensor | np.ndarray) or out.dtype != dtype:
        raise TypeError(f"{op}: out must be an array of {dtype}, got {getattr(out, 'dtype', type(out).__name__)}")
    if size is not None and _shapes.parse_shape(op, size) != out.shape:
        raise ValueError(f"{op}: size must match out.shape when used together, got {size} and {out.shape}")
    return out.shape


def written(out: Any, values: Tensor) -> Tensor:
    if out is None:
        return values
    out[...] = values if isinstance(out, Tensor) else values.numpy()
    return out  # type: ignore[no-any-return]
