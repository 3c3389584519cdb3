"""SGD, Adam and AdamW. A step is jitted, so an eager one has one kernel for each parameter too."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from tiops import _dtypes, _trees
from tiops._composite.scaling import parts_of
from tiops._dispatch.symbols import compute
from tiops._dtypes import DType
from tiops._ops.create.conversion import asarray, astype
from tiops._ops.create.filled import zeros
from tiops._ops.elementwise.clipping import maximum
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import expm1
from tiops._ops.elementwise.powers import sqrt
from tiops._optim.arguments import Parameters, setting, unless_zero
from tiops._tensor.tensor import Tensor
from tiops._transforms.autograd.modes import no_grad
from tiops._transforms.jit.function import jit

State: TypeAlias = dict[str, Any]

_MOMENTS = ("exp_avg", "exp_avg_sq")
_LARGEST = "max_exp_avg_sq"


class _Item(NamedTuple):
    """A parameter that has a gradient, with what its update needs."""

    place: int  # in the state's `updates`
    param: Tensor
    grad: Tensor
    moments: list[Tensor]
    lr: Any
    decay: Any


def _new_state(op: str, params: Any, names: tuple[str, ...]) -> State:
    given = Parameters(op, params)
    tensors, device = given.tensors, given.tensors[0].device
    state = {"step": zeros((), "int64", device=device), "updates": zeros(len(tensors), "int64", device=device)}
    for name in names:
        state[name] = given.tree_of([zeros(x.shape, _dtypes.widened(x.dtype), device=x.device) for x in tensors])
    return state


def init_sgd(params: Any, momentum: bool = True) -> State:
    """Return the state for `sgd`: the count `step`, and unless `momentum` is false a tree `momentum_buffer`."""
    return _new_state("init_sgd", params, ("momentum_buffer",) if momentum else ())


def init_adam(params: Any, amsgrad: bool = False) -> State:
    """Return the state for `adam` and `adamw`: the count `step`, and the trees `exp_avg` and `exp_avg_sq`.

    With `amsgrad` it has `max_exp_avg_sq` too, and the steps divide by that.
    """
    return _new_state("init_adam", params, (*_MOMENTS, _LARGEST) if amsgrad else _MOMENTS)


def _items(op: str, params: Any, grads: Any, state: Any, names: tuple[str, ...], lr: Any, decay: Any) -> list[_Item]:
    given, maker = Parameters(op, params), "init_sgd" if op == "sgd" else "init_adam"
    for name in "step", "updates", *names:
        if not isinstance(state, Mapping) or name not in state:
            raise ValueError(f"{op}: the state has no {name!r}; make it with {maker}(params)")
    if state["updates"].shape != (len(given.tensors),):
        raise ValueError(f"{op}: the state is for {state['updates'].size} tensors, and params has {len(given.tensors)}")
    moments = [given.matching(f"state[{name!r}]", state[name]) for name in names]
    for column in moments:
        for x, model in zip(column, given.tensors, strict=True):
            if x is None or x.dtype != _dtypes.widened(model.dtype):
                raise ValueError(f"{op}: the state is not one for {model.dtype}; make it with {maker}(params)")
    # The counts are in the order of the state's own trees, whose dicts may be in another order than those of params.
    places = {id(x): at for at, x in enumerate(_trees.flatten(state[names[0]])[0])} if names else {}
    order = sorted(range(len(given.tensors)), key=lambda at: places.get(id(moments[0][at]), at) if names else at)
    gradients, rates, decays = given.matching("grads", grads), given.rates("lr", lr), given.rates("weight_decay", decay)
    items = [
        _Item(place, given.tensors[at], gradients[at], [x[at] for x in moments], rates[at], unless_zero(decays[at]))
        for place, at in enumerate(order)
        if gradients[at] is not None
    ]
    if not items:
        raise ValueError(f"{op}: every gradient is None")
    starts = [(id(item.param._buffer), item.param._offset) for item in items if item.param.size]
    if len({*starts}) < len(starts):
        raise ValueError(
            f"{op}: params has one tensor twice, so it would take two steps; keep a tied weight in the tree once, and "
            "use it twice in the model"
        )
    return items


def _count(step: Tensor, updates: Tensor, items: list[_Item]) -> None:
    """As in PyTorch, a parameter's own count stands still while it has no gradient."""
    places = {item.place for item in items}
    step += 1
    updates += (
        1
        if len(places) == updates.size
        else asarray([at in places for at in range(updates.size)], device=updates.device)
    )


def _in(dtype: DType, x: Any) -> Any:
    return astype(x, dtype, copy=False) if isinstance(x, Tensor) else x


def _real_parts(items: list[_Item]) -> Iterator[tuple[Tensor, _Item]]:
    """Yield what to write to, and the item in the dtype to compute in. A complex number is two real ones."""
    for item in items:
        for target, grad, *moments in zip(*map(parts_of, (item.param, item.grad, *item.moments)), strict=True):
            dtype = _dtypes.widened(target.dtype)
            param, grad, lr, decay = (_in(dtype, x) for x in (target, grad, item.lr, item.decay))
            yield target, _Item(item.place, param, grad, moments, lr, decay)


@jit
def _sgd(items: list[_Item], step: Tensor, updates: Tensor, momentum: Any, dampening: Any, nesterov: bool) -> None:
    _count(step, updates, items)
    for target, (place, param, grad, moments, lr, decay) in _real_parts(items):
        grad = grad if decay is None else grad + decay * param
        for buffer in moments:
            damped = grad if dampening is None else where(updates[place] == 1, grad, (1 - dampening) * grad)
            buffer[...] = velocity = momentum * buffer + damped
            grad = grad + momentum * velocity if nesterov else velocity
        target[...] = _in(target.dtype, param - lr * grad)


def sgd(
    params: Any,
    grads: Any,
    state: State,
    lr: Any = 1e-3,
    momentum: float = 0.0,
    dampening: float = 0.0,
    weight_decay: Any = 0.0,
    nesterov: bool = False,
) -> None:
    """Take a step of `torch.optim.SGD`, which updates `params` and the `state` from `init_sgd` in place.

    `lr` and `weight_decay` are numbers, 0-d tensors, or trees of those. A parameter whose gradient is None is skipped.
    """
    beta, damping = (
        unless_zero(setting("sgd", "momentum", momentum)),
        unless_zero(setting("sgd", "dampening", dampening)),
    )
    if nesterov and (beta is None or damping is not None):
        raise ValueError(f"sgd: nesterov needs a momentum and no dampening, got {momentum} and {dampening}")
    if beta is not None and damping is not None:
        damping = damping * (beta != 0)  # as a momentum that is known to be 0 has none
    items = _items("sgd", params, grads, state, () if beta is None else ("momentum_buffer",), lr, weight_decay)
    with no_grad():
        _sgd(items, state["step"], state["updates"], beta, damping, bool(nesterov))


def _log(beta: float) -> float:
    return math.log(beta) if beta else -math.inf


def _corrections(counts: Tensor, betas: Any) -> Tensor:
    """Return two rows of factors that undo the moments' bias. They are stored, or each element would compute them."""
    first, second = (-expm1(counts * compute(_log, beta)) for beta in betas)  # `1 - beta**n` would lose three digits
    rows = zeros((2, counts.size), counts.dtype, device=counts.device)
    rows[0], rows[1] = 1 / first, 1 / sqrt(second)
    return rows


@jit
def _adam(items: list[_Item], step: Tensor, updates: Tensor, betas: Any, eps: float, is_decoupled: bool) -> None:
    _count(step, updates, items)
    dtypes = {_dtypes.widened(item.param.real.dtype) for item in items}
    corrections = {dtype: _corrections(astype(updates, dtype), betas) for dtype in sorted(dtypes, key=str)}
    for target, (place, param, grad, (mean, square, *largest), lr, decay) in _real_parts(items):
        if decay is not None:
            param, grad = (param * (1 - lr * decay), grad) if is_decoupled else (param, grad + decay * param)
        mean[...] = new_mean = betas[0] * mean + (1 - betas[0]) * grad
        square[...] = new_square = betas[1] * square + (1 - betas[1]) * grad * grad
        for peak in largest:
            peak[...] = new_square = maximum(peak, new_square)
        first, second = corrections[param.dtype][:, place]
        target[...] = _in(target.dtype, param - lr * first * (new_mean / (sqrt(new_square) * second + eps)))


def _adam_step(op: str, params: Any, grads: Any, state: State, lr: Any, betas: Any, eps: float, decay: Any) -> None:
    if not isinstance(betas, tuple | list) or len(betas) != 2:
        raise TypeError(f"{op}: betas must be two numbers, got {betas!r}")
    betas = [setting(op, f"betas[{at}]", beta, below=1) for at, beta in enumerate(betas)]
    names = (*_MOMENTS, _LARGEST) if isinstance(state, Mapping) and _LARGEST in state else _MOMENTS
    items = _items(op, params, grads, state, names, lr, decay)
    with no_grad():
        _adam(items, state["step"], state["updates"], betas, setting(op, "eps", eps), op == "adamw")


def adam(
    params: Any,
    grads: Any,
    state: State,
    lr: Any = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: Any = 0.0,
) -> None:
    """Take a step of `torch.optim.Adam`, which updates `params` and the `state` from `init_adam` in place.

    `lr` and `weight_decay` are numbers, 0-d tensors, or trees of those. A parameter whose gradient is None is skipped.
    """
    _adam_step("adam", params, grads, state, lr, betas, eps, weight_decay)


def adamw(
    params: Any,
    grads: Any,
    state: State,
    lr: Any = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: Any = 1e-2,
) -> None:
    """Take a step of `torch.optim.AdamW`: as `adam`, but the decay shrinks the parameters, and skips the moments."""
    _adam_step("adamw", params, grads, state, lr, betas, eps, weight_decay)
