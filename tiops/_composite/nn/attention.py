"""Attention, as two products and a softmax. A long call does that on blocks of its queries."""

import math
from functools import cache
from typing import Any

from tiops import _dtypes, _shapes
from tiops._composite.nn.arguments import number
from tiops._composite.nn.blockwise import Function, Problem, blockwise, most_scores
from tiops._composite.nn.noise import dropout_gain
from tiops._composite.parts import as_float, beside
from tiops._dispatch.apply import colocated
from tiops._dispatch.inputs import device_of
from tiops._dispatch.symbols import Symbol, compute
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import full, positions
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp
from tiops._ops.random.sampling import randint
from tiops._ops.reduce import extremes, sums
from tiops._ops.shape.repeating import repeat
from tiops._ops.shape.views import reshape
from tiops._shapes import Shape
from tiops._tensor.tensor import Tensor, TensorLike
from tiops._transforms.autograd import escapes
from tiops._transforms.autograd.custom import custom_vjp
from tiops._transforms.jit.function import jit

_OP = "scaled_dot_product_attention"
_SPLITMIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
# Each input of `_attend`, and what its last two axes go along.
_WORDS = {
    **{"query": "q.", "key": "k.", "value": "k.", "scale": "..", "mask": "qk"},
    **{"rows": "q.", "columns": ".k", "seeds": "q.", "dropout": "..", "gain": ".."},
}


@custom_vjp
def _shares(scores: Tensor) -> Tensor:
    """Return a softmax in which a row that is all -inf gives zeros."""
    peak = (extremes.max if scores.size else sums.sum)(scores.detach(), -1, keepdims=True)
    terms = exp(scores - where(peak == -math.inf, 0, peak))
    total = sums.sum(terms, -1, keepdims=True)
    return terms * (1 / where(total == 0, 1, total))


def _shares_gradient(shares: Tensor, g: Tensor) -> Tensor:
    return shares * (g - sums.sum(shares * g, -1, keepdims=True))


_shares.defvjp(lambda scores: (_shares(scores),) * 2, _shares_gradient)


def _uniform(seeds: Tensor, columns: Tensor) -> Tensor:
    """Return SplitMix64's numbers from each query's seed, so that any block can draw its own again."""
    bits = astype(seeds, _dtypes.uint64) + astype(columns, _dtypes.uint64) * _SPLITMIX[0]
    bits = (bits ^ (bits >> 30)) * _SPLITMIX[1]
    bits = (bits ^ (bits >> 27)) * _SPLITMIX[2]
    return astype(astype(bits >> 40, _dtypes.int32), _dtypes.float32) * 2.0**-24


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: Any,
    mask: Tensor | None = None,
    rows: Tensor | None = None,
    columns: Any = None,
    seeds: Tensor | None = None,
    dropout: Any = None,
    gain: Any = None,
) -> Tensor:
    """The `rows` and `columns` are the positions of the queries and keys. Only a causal call has rows."""
    scores = (query @ key.mT) * scale
    if mask is not None:
        scores = (
            where(mask, scores, -math.inf) if mask.dtype == bool else scores + astype(mask, query.dtype, copy=False)
        )
    shares: Tensor = _shares(scores if rows is None else where(columns <= rows, scores, -math.inf))
    if seeds is not None:
        shares = shares * (_uniform(seeds, columns) >= dropout) * gain
    return shares @ value


@cache
def _on_block(names: tuple[str, ...]) -> Function:
    @jit
    def attention(*given: Tensor) -> list[Tensor]:
        return [_attend(**dict(zip(names, given, strict=True)))]

    return attention


def _in_blocks(inputs: dict[str, Any], scores: Shape) -> Tensor:
    device, dtype, _, _ = inputs["query"]._layout

    def ready(name: str, x: Any) -> Tensor:
        x = x if isinstance(x, Tensor) else full((), x, dtype, device=device)
        if name in ("key", "value") or x._tracked:  # a gradient is then rounded once, and not for each block
            x = astype(x, dtype, copy=False)
        return reshape(x, (*[1] * (len(scores) - x.ndim), *x.shape))

    result = "q.", (*scores[:-1], inputs["value"].shape[-1])
    problem = Problem(_on_block((*inputs,)), scores, "rows" in inputs, (*map(_WORDS.__getitem__, inputs),), (result,))
    return blockwise([*map(ready, inputs, inputs.values())], problem)[0]  # type: ignore[no-any-return]


def _shape_of_scores(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, grouped: bool) -> Shape:
    shapes, own = (query.shape, key.shape, value.shape), 3 if grouped else 2
    got = "got shapes {}, {} and {}".format(*shapes)
    if any(len(shape) < own for shape in shapes):
        raise ValueError(f"{_OP}: query, key and value need axes of {'heads, ' * grouped}positions and features; {got}")
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise ValueError(f"{_OP}: key needs as many features as query, and as many positions as value; {got}")
    if grouped and any(shape[-3] < 1 or query.shape[-3] % shape[-3] for shape in shapes[1:]):
        raise ValueError(f"{_OP}: the heads of key and of value must each divide those of query; {got}")
    try:
        stack = _shapes.broadcast(_OP, [shape[:-own] for shape in shapes])
    except ValueError:
        advice = "" if grouped else "; for keys with fewer heads, pass enable_gqa=True"
        raise ValueError(f"{_OP}: the batch axes of query, key and value must broadcast; {got}{advice}") from None
    scores = *stack, *query.shape[-own:-1], key.shape[-2]
    if mask is not None and not _shapes.broadcasts_to(mask.shape, scores):
        raise ValueError(f"{_OP}: attn_mask must broadcast to the scores' shape {scores}, got {mask.shape}")
    return scores


def _in_groups(x: Tensor, groups: int) -> Tensor:
    """Split the axis of heads into groups, and the heads of each."""
    if x.ndim < 3:
        return x
    heads = x.shape[-3]
    return reshape(x, (*x.shape[:-3], *((1, 1) if heads == 1 else (groups, heads // groups)), *x.shape[-2:]))


@jit
def _attention(inputs: dict[str, Any], is_causal: bool, grouped: bool) -> Tensor:
    query, key, value = (inputs[name] for name in ("query", "key", "value"))
    scores = _shape_of_scores(query, key, value, inputs.get("mask"), grouped)
    dtype, device = _dtypes.promote(_OP, [query.dtype, key.dtype, value.dtype]), query.device
    shape = *scores[:-1], value.shape[-1]
    inputs = {**inputs, "query": astype(query, _dtypes.widened(dtype), copy=False)}
    if "scale" not in inputs:
        inputs["scale"] = query.shape[-1] ** -0.5 if query.shape[-1] > 0 else 1.0
    if is_causal:
        inputs["rows"] = positions((scores[-2], 1), _dtypes.int32, device)
    if is_causal or "dropout" in inputs:
        inputs["columns"] = positions(scores[-1], _dtypes.int32, device)
    if "dropout" in inputs:
        inputs["seeds"] = randint(-(2**63), 2**63, (*scores[:-1], 1), device=device)
    if grouped:
        if key.shape[-3] != value.shape[-3]:  # then each head is a group
            inputs |= {
                name: repeat(inputs[name], scores[-3] // inputs[name].shape[-3], -3) for name in ("key", "value")
            }
        groups = inputs["key"].shape[-3]
        inputs = {name: _in_groups(x, groups) if isinstance(x, Tensor) else x for name, x in inputs.items()}
        scores = *scores[:-3], *inputs["query"].shape[-4:-1], scores[-1]
    out = _attend(**inputs) if math.prod(scores) <= most_scores(device) else _in_blocks(inputs, scores)
    return astype(reshape(out, shape), dtype, copy=False)


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Return `softmax(query @ key.mT * scale + attn_mask) @ value`, in memory that is linear in the lengths.

    The shapes are `(..., L, E)`, `(..., S, E)` and `(..., S, V)`, and the scale is by default `1 / sqrt(E)`. A bool
    mask is true for the keys that a query sees, and with `is_causal` query i sees none after key i. One that sees none
    gives zeros. With `enable_gqa`, each head of the keys and values serves several neighbouring heads of the queries.
    """
    device = device_of([query, key, value, attn_mask])
    inputs: dict[str, Any] = {"query": colocated(_OP, as_float(_OP, query), device)}
    for name, given in ("key", key), ("value", value):
        inputs[name] = as_float(_OP, beside(_OP, given, inputs["query"]))
    if attn_mask is not None:
        inputs["mask"] = mask = beside(_OP, attn_mask, inputs["query"])
        if _dtypes.kind(mask.dtype) not in "bf":
            raise TypeError(f"{_OP}: attn_mask must hold bools, or floats to add to the scores; got {mask.dtype}")
    if scale is not None:
        escapes.check(f"{_OP}: scale", scale, "multiply the query by it", on_tape=True)
        inputs["scale"] = compute(float, scale)
    if isinstance(share := number(_OP, "dropout_p", dropout_p, 0, 1), Symbol) or share > 0:
        inputs |= {"dropout": share, "gain": compute(dropout_gain, share)}
    return _attention(inputs, bool(is_causal), bool(enable_gqa))
