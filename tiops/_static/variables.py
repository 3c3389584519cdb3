"""The variables that no op gives: feeds and gradients."""

from collections.abc import Iterable, Sequence
from typing import Any

from tiops import _dtypes, _shapes
from tiops._dispatch import interpreters
from tiops._dtypes import DTypeLike
from tiops._errors import TraceError
from tiops._ops.create.filled import ones
from tiops._static.program import Program
from tiops._static.sizes import Size
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.backward import like, pull_back
from tiops._transforms.autograd.nodes import source_of


def _program(op: str) -> Program:
    program = interpreters.evaluator()
    if not isinstance(program, Program):
        raise TraceError(f"{op}: this needs static mode; call tiops.enable_static(), or use static.program_guard")
    return program


def data(name: str, shape: Iterable[int | None], dtype: DTypeLike | None = None) -> Tensor:
    """Return a variable that is fed by name at each run. A size of None or -1 is free: each feed decides it.

    Gradients flow to a float or complex one, unless its `stop_gradient` is set.
    """
    program = _program("static.data")
    if not isinstance(name, str) or not name:
        raise TypeError(f"static.data: name must be a string that is not empty, got {name!r}")
    op = f"static.data('{name}')"
    if not isinstance(shape, Iterable):
        raise TypeError(f"{op}: shape must be a sequence of sizes, with None or -1 for a free one, got {shape!r}")
    given: list[Any] = list(shape)
    free = [size is None or isinstance(size, Size) or (size == -1 and not isinstance(size, float)) for size in given]
    sizes = _shapes.parse_shape(op, [1 if is_free else size for size, is_free in zip(given, free, strict=True)])
    chosen = _dtypes.get_default_dtype() if dtype is None else _dtypes.parse(op, dtype)
    variable = program._feed(name, chosen, (None if is_free else n for n, is_free in zip(sizes, free, strict=True)))
    variable.requires_grad = _dtypes.is_inexact(chosen)
    return variable


def _variables(program: Program, what: str, given: Any) -> list[Tensor]:
    items = list(given) if isinstance(given, list | tuple) else [given]
    for item in items:
        if not isinstance(item, Tensor):
            raise TypeError(f"static.gradients: {what} must be a variable or a list of them, got {type(item).__name__}")
        program._listed("static.gradients", item)
    return items


def gradients(
    targets: Tensor | Sequence[Tensor], inputs: Tensor | Sequence[Tensor], target_gradients: Any = None
) -> list[Tensor | None]:
    """Return a variable for each input: the gradient of the sum of all the targets, or None if none flows to it.

    `target_gradients` weigh the targets' elements: an array for each target, or None for ones.
    """
    op = "static.gradients"
    program = _program(op)
    outputs, wanted = _variables(program, "targets", targets), _variables(program, "inputs", inputs)
    if target_gradients is None:
        target_gradients = [None] * len(outputs)
    weights = target_gradients if isinstance(target_gradients, list | tuple) else [target_gradients]
    if len(weights) != len(outputs):
        raise ValueError(f"{op}: got {len(weights)} target_gradients for {len(outputs)} targets")
    seeds = [
        (source_of(out), ones(out.shape, out.dtype) if g is None else like(op, "a target's gradient", g, out))
        for out, g in zip(outputs, weights, strict=True)
        if out._tracked
    ]
    found = iter(pull_back(seeds, [source_of(x) for x in wanted if x._tracked]))
    return [next(found) if x._tracked else None for x in wanted]
