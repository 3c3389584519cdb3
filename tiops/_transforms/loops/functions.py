"""The public functions, which take trees, and check what the user's functions return."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import repeat
from typing import Any, ParamSpec, TypeVar

from tiops import _dtypes, _trees
from tiops._dispatch.inputs import device_of
from tiops._dispatch.interpreters import evaluator, is_recording, is_tracing, overridable
from tiops._dispatch.symbols import Symbol, example_of
from tiops._dtypes import WEAKS, DType
from tiops._errors import TraceError
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.shape.views import reshape
from tiops._tensor.foreign import is_array
from tiops._tensor.tensor import Layout, Tensor
from tiops._transforms.jit.tracer import twin
from tiops._transforms.loops.batching import batcher_for, branch_again, scan_again
from tiops._transforms.loops.body import Body, Step, dense, lifted, row_of
from tiops._transforms.loops.branching import run_branches
from tiops._transforms.loops.iterating import run_while
from tiops._transforms.loops.scanning import run_scan
from tiops._transforms.vectorize.loops import loop_each_element
from tiops._transforms.vectorize.tracer import ScalarTracer
from tiops._transforms.vmap.function import vmap

P = ParamSpec("P")
R = TypeVar("R")


def _is_weak(leaf: object) -> bool:
    return type(example_of(leaf)) in WEAKS


def _tensor(op: str, what: str, leaf: Any, device: str, dtype: DType | None = None) -> Tensor:
    """A Python number takes the `dtype`, if that can hold it."""
    if isinstance(leaf, Tensor):
        return leaf
    if not (isinstance(leaf, Symbol) or _is_weak(leaf) or is_array(leaf) or hasattr(leaf, "dtype")):
        raise TypeError(f"{op}: {what} must be tensors and numbers, or nests of them, got a {type(leaf).__name__}")
    fits = dtype is not None and _is_weak(leaf) and _dtypes.promote(op, [dtype, type(example_of(leaf))]) == dtype
    return asarray(leaf, dtype if fits else None, device=device, copy=is_tracing() or None)


class _Tree:
    """A nest of arrays, numbers and None."""

    def __init__(self, op: str, what: str, tree: Any, device: str) -> None:
        self.leaves, self.structure = _trees.flatten(tree)
        self.given = [leaf for leaf in self.leaves if leaf is not None]
        self.tensors = [_tensor(op, what, leaf, device) for leaf in self.given]

    def of(self, tensors: Iterable[Tensor]) -> Any:
        remaining = iter(tensors)
        return _trees.unflatten(self.structure, (None if leaf is None else next(remaining) for leaf in self.leaves))

    def alike(self, op: str, what: str, tree: Any) -> list[Any]:
        """Return what another nest has in the places of its tensors."""
        leaves = _trees.leaves_along(op, what, self.structure, tree)
        pairs = [*zip(leaves, self.leaves, strict=True)]
        if any((new is None) != (old is None) or _trees.flatten(new)[1] is not None for new, old in pairs):
            raise ValueError(f"{op}: {what} must be nested alike, with None in the same places")
        return [leaf for leaf in leaves if leaf is not None]


def _check_types(op: str, what: str, firsts: Sequence[Tensor], seconds: Sequence[Tensor], advice: str) -> None:
    for pair in zip(firsts, seconds, strict=True):
        first, second = (f"{x.dtype} of shape {x.shape}" for x in pair)
        if first != second:
            raise TypeError(f"{op}: {what.format(first, second)}; {advice}")


def _check_functions(op: str, *functions: object) -> None:
    if isinstance(evaluator(), ScalarTracer):
        raise TraceError(f"{op}: it works on whole arrays; inside a vectorized function use `if` and while_loop")
    for function in functions:
        if not callable(function):
            raise TypeError(f"{op}: needs a function, got {type(function).__name__}")


def _truth(op: str, what: str, value: Any, device: str) -> Tensor:
    tensor = _tensor(op, what, value, device)
    if tensor.size != 1:
        raise TypeError(f"{op}: {what} must be one truth value, got shape {tensor.shape}; use .any() or .all()")
    return astype(reshape(tensor, ()), _dtypes.bool_, copy=False)


def _traced_loop(
    op: str,
    function: Callable[[Any, list[Tensor]], tuple[Any, Sequence[Tensor]]],
    init: _Tree,
    rows: Sequence[Layout],
    device: str,
) -> tuple[Body, Step]:
    """Trace a function from the carry and some rows, to the carry and some rows. Return it as a step too.

    As in JAX, if a Python number among the first values comes back with another dtype, it takes that, and the function
    is traced again.
    """

    def step(carry: list[Tensor], given: list[Tensor]) -> list[Tensor]:
        result, ys = function(init.of(carry), given)
        pairs = zip(init.alike(op, "the carry that the body takes and returns", result), carry, strict=True)
        return [*(_tensor(op, "the carry", new, device, old.dtype) for new, old in pairs), *ys]

    for _ in range(len(init.given) + 1):
        body, before = Body(op, step, device, [*map(dense, init.tensors)], rows), init.tensors
        init.tensors = [
            _widened(op, leaf, old, new.dtype) for leaf, old, new in zip(init.given, before, body.outputs, strict=False)
        ]
        if all(new is old for new, old in zip(init.tensors, before, strict=True)):
            break
    what = "a part of the carry starts as {}, but the body returns {}"
    _check_types(op, what, before, body.outputs[: len(before)], "give the first value that dtype and shape")
    return body, step


def _widened(op: str, leaf: Any, first: Tensor, dtype: DType) -> Tensor:
    if not _is_weak(leaf) or dtype == first.dtype:
        return first
    number = type(example_of(leaf))
    return asarray(leaf, dtype, device=first.device) if _dtypes.promote(op, [dtype, number]) == dtype else first


def _count(op: str, what: str, number: Any) -> int:
    try:
        return operator.index(number)
    except TypeError:
        raise TypeError(f"{op}: {what} must be an integer, got {number!r}") from None


def _scan(op: str, f: Callable[[Any, Any], Any], init: Any, xs: Any, length: Any, reverse: bool) -> tuple[Any, Any]:
    device = device_of(_trees.flatten((init, xs))[0])
    carry, inputs = _Tree(op, "the carry", init, device), _Tree(op, "xs", xs, device)
    if any(not x.ndim for x in inputs.tensors):
        raise ValueError(f"{op}: each of xs needs an axis to scan over; close over a number, and make a list a tensor")
    lengths = [*(x.shape[0] for x in inputs.tensors), *([] if length is None else [_count(op, "length", length)])]
    if len({*lengths}) != 1 or lengths[0] < 0:
        raise ValueError(f"{op}: xs and length must give one number of steps, got {lengths or 'neither'}")
    ys: list[_Tree] = []

    def step(state: Any, rows: list[Tensor]) -> tuple[Any, Sequence[Tensor]]:
        pair = f(state, inputs.of(rows))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{op}: the body must return a pair, (carry, y); y may be None")
        ys[:] = [_Tree(op, "y", pair[1], device)]
        return pair[0], ys[0].tensors

    rows = [row_of(x._layout) for x in inputs.tensors]
    body, flat = _traced_loop(op, step, carry, rows, device)
    count, states, steps = len(carry.tensors), carry.tensors, lengths[0]

    def run(body: Body, step: Step) -> list[Tensor]:
        if batcher := batcher_for([body], [*states, *inputs.tensors]):
            return scan_again(batcher, body, step, states, inputs.tensors, steps, bool(reverse))
        results = run_scan(body, body.arguments(states, inputs.tensors, steps), steps, bool(reverse))
        return [*results[:count], *results[body.carries :]]

    def keeping_carries(state: list[Tensor], given: list[Tensor]) -> list[Tensor]:
        return [*[*flat([x.copy() for x in state], given)][:count], *state]

    if steps and not body.draws and body.lets_out_vectors([*states, *inputs.tensors]):
        # The loop then gives only each step's carry, and all the steps run again at once, on the caller's tape.
        carries = run(Body(op, keeping_carries, body.device, [*map(dense, states)], rows), keeping_carries)[count:]
        results = vmap(flat, axis_size=steps)([x.copy() for x in carries], inputs.tensors)
        results = [*(x[0 if reverse else -1].copy() for x in results[:count]), *results[count:]]
    else:
        results = run(body, flat)
    return carry.of(results), ys[0].of(results[count:])


@overridable
def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Do `carry, y = f(carry, x)` for each row of `xs`, or `length` times. Return the last carry and the stacked ys.

    `f` is traced once. It may update the carry in place, which leaves `init` as it is, and must return one of the same
    dtypes and shapes. The carry, xs and y may be nested. `unroll` is accepted for JAX's sake, and has no effect.
    """
    _check_functions("scan", f)
    return _scan("scan", f, init, xs, length, reverse)


def _while(op: str, cond: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    if isinstance(tracer := evaluator(), ScalarTracer):
        return loop_each_element(tracer, cond, body, state)
    _check_functions(op, cond, body)
    device = device_of(_trees.flatten(state)[0])
    carry = _Tree(op, "the carry", (False, state), device)

    def more(now: Any) -> Tensor:
        return _truth(op, "the result of cond", cond(now), device)

    def step(pair: Any, rows: list[Tensor]) -> tuple[Any, Sequence[Tensor]]:
        leaves = carry.alike(op, "the carry that the body takes and returns", (False, body(pair[1])))
        now = carry.of(
            _tensor(op, "the carry", new, device, old.dtype) for new, old in zip(leaves, carry.tensors, strict=True)
        )
        return (more(now[1]), now[1]), []

    traced = _traced_loop(op, step, carry, [], device)[0]
    first = [more(carry.of(carry.tensors)[1]), *carry.tensors[1:]]
    return carry.of(run_while(traced, traced.arguments(first, [], None)))[1]


@overridable
def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """Do `while cond(state): state = body(state)`, and return the state, which may be nested.

    On arrays, the state is as the carry of `scan`, and the loop has `jvp` but no gradient. In a vectorized function
    each element loops for itself, and each number takes the dtype that holds its first value and the body's result.
    """
    return _while("while_loop", cond, body, state)


@overridable
def fori_loop(
    lower: Any, upper: Any, body_fun: Callable[[Tensor, Any], Any], init_val: Any, *, unroll: int | bool | None = None
) -> Any:
    """Do `value = body_fun(i, value)` for each i in `range(lower, upper)`, and return the value. i is a 0-d tensor.

    It is a `scan`, or if a bound is traced, a `while_loop`.
    """
    if not callable(body_fun):
        raise TypeError(f"fori_loop: needs a function, got {type(body_fun).__name__}")

    def advance(state: tuple[Any, Any]) -> tuple[Any, Any]:
        i, value = state
        return i + 1, body_fun(i, value)

    for bound in lower, upper:
        if isinstance(bound, Tensor) and (bound.ndim or bound.dtype.kind not in "iu"):
            raise TypeError(f"fori_loop: a bound must be an integer, got {bound.dtype} of shape {bound.shape}")
    is_traced = is_tracing() and (isinstance(lower, Tensor) or isinstance(upper, Tensor))
    if is_traced or isinstance(evaluator(), ScalarTracer):
        return _while("fori_loop", lambda state: state[0] < upper, advance, (lower, init_val))[1]
    first, stop = (_count("fori_loop", "a bound", bound) for bound in (lower, upper))
    steps = max(stop - first, 0)
    return _scan("fori_loop", lambda state, _: (advance(state), None), (first, init_val), None, steps, False)[0][1]


@overridable
def cond(pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any) -> Any:
    """Return `true_fun(*operands)` if one truth value holds, and otherwise `false_fun(*operands)`.

    Both are traced, and must return the same nest of dtypes and shapes. They get copies of the operands. The gradient
    is that of the branch taken alone.
    """
    _check_functions("cond", true_fun, false_fun)
    device = device_of(_trees.flatten((pred, operands))[0])
    choice, given = _truth("cond", "pred", pred, device), _Tree("cond", "the operands", operands, device)
    results: list[_Tree] = []
    dtypes: list[DType] = []  # of the second branch, for the Python numbers that the first returns

    def called(function: Callable[..., Any]) -> Any:
        return function(*given.of(twin(lifted(x)) for x in given.tensors))

    def if_true(*_: object) -> list[Tensor]:
        results[:] = [tree := _Tree("cond", "the result", called(true_fun), device)]
        return [*map(_widened, repeat("cond"), tree.given, tree.tensors, dtypes)] if dtypes else tree.tensors

    def if_false(*_: object) -> list[Tensor]:
        pairs = zip(
            results[0].alike("cond", "the branches' results", called(false_fun)), results[0].tensors, strict=True
        )
        return [_tensor("cond", "the result", leaf, device, other.dtype) for leaf, other in pairs]

    bodies = [Body("cond", branch, device) for branch in (if_true, if_false)]
    if bodies[0].device != bodies[1].device:  # one has met a GPU's tensor, and so both run there
        device = next(body.device for body in bodies if body.device != "cpu")
        bodies = [Body("cond", branch, device) for branch in (if_true, if_false)]
    what = "true_fun returns {}, but false_fun {}"
    yes, no = (body.outputs[body.carries :] for body in bodies)
    if any(_is_weak(leaf) and x.dtype != y.dtype for leaf, x, y in zip(results[0].given, yes, no, strict=True)):
        dtypes += (y.dtype for y in no)
        bodies[0] = Body("cond", if_true, device)
        yes = bodies[0].outputs[bodies[0].carries :]
    _check_types("cond", what, yes, no, "make them alike")
    if not is_tracing() and not any(body.draws for body in bodies) and any(body.lets_out_vectors() for body in bodies):
        return results[0].of(x.copy().to(device) for x in (if_true() if choice else if_false()))
    if batcher := batcher_for(bodies, pred=choice):
        return results[0].of(branch_again(batcher, bodies[0], [if_true, if_false], choice))
    return results[0].of(run_branches(bodies, choice))


def checkpoint(fun: Callable[P, R]) -> Callable[P, R]:
    """Return a function that keeps only its inputs for the gradient, and computes the rest again then.

    It is traced at each call that is recorded, so it cannot read values or update its arguments. Random draws repeat.
    """
    if not callable(fun):
        raise TypeError(f"checkpoint: needs a function, got {type(fun).__name__}")

    @wraps(fun, updated=())
    def checkpointed(*arguments: P.args, **keywords: P.kwargs) -> R:
        if not is_recording() or isinstance(evaluator(), ScalarTracer):
            return fun(*arguments, **keywords)
        return _call_checkpointed(fun, arguments, keywords)  # type: ignore[no-any-return]

    return checkpointed


def _checkpointed(fun: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    returned: list[Any] = []

    def call(*_: object) -> list[Tensor]:
        returned[:] = _trees.flatten(fun(*arguments, **keywords))
        return [leaf for leaf in returned[0] if isinstance(leaf, Tensor)]

    body = Body("checkpoint", call, device_of(_trees.flatten((arguments, keywords))[0]))
    if body.lets_out_vectors():
        return fun(*arguments, **keywords)
    batcher = batcher_for([body])
    results = iter(branch_again(batcher, body, [call], None) if batcher else run_branches([body], None))
    leaves, structure = returned
    return _trees.unflatten(structure, (next(results) if isinstance(leaf, Tensor) else leaf for leaf in leaves))


_call_checkpointed = overridable(_checkpointed, "checkpoint")
