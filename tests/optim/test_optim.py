"""The optimisers, clipping and schedules, against torch.optim."""

import math

import numpy as np
import pytest
import torch
from against_torch import TOLERANCES, normal
from helpers import assert_same, assert_same_trees, case, profile_of

import tiops
from tiops import _trees, optim

SHAPES = {"w": (5, 7), "b": (7,), "scale": ()}
THEIRS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
SETTINGS = [
    ("sgd", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}),
    ("adamw", {"lr": 0.01}),
    ("sgd", {"lr": 0.1}),
    ("sgd", {"lr": 0.1, "dampening": 0.5}),
    ("sgd", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}),
    ("sgd", {"lr": 0.1, "momentum": 0.8, "nesterov": True}),
    ("adam", {}),
    ("adam", {"lr": 0.1, "betas": (0.0, 0.5), "eps": 1e-3, "weight_decay": 0.1}),
    ("adamw", {"lr": 0.1, "betas": (0.5, 0.6), "weight_decay": 0.2, "amsgrad": True}),
]


def arrays(seed, dtype="float32", shapes=SHAPES):
    if np.dtype(dtype).kind == "c":
        return {
            k: np.asarray(x + 1j * y, dtype)
            for (k, x), y in zip(arrays(seed).items(), arrays(~seed % 99).values(), strict=True)
        }
    return dict(zip(shapes, map(np.asarray, normal(*shapes.values(), dtype=dtype, seed=seed)), strict=True))


def tensors(seed, dtype="float32", shapes=SHAPES):
    return {name: tiops.to_tensor(x) for name, x in arrays(seed, dtype, shapes).items()}


def wide(x):
    return torch.tensor(np.asarray(x, complex if x.dtype.kind == "c" else float))


def state_for(name, params, **options):
    return optim.init_sgd(params) if name == "sgd" else optim.init_adam(params, **options)


def follow_torch(name, settings, dtype, frozen=lambda step, key: False, steps=6):
    params = tensors(0, dtype)
    theirs = {key: wide(x) for key, x in arrays(0, dtype).items()}
    reference, settings = THEIRS[name](theirs.values(), **settings), dict(settings)
    state = state_for(name, params, amsgrad=settings.pop("amsgrad", False))
    for step in range(steps):
        grads = {key: None if frozen(step, key) else x for key, x in arrays(step + 1, dtype).items()}
        for key, x in grads.items():
            theirs[key].grad = None if x is None else wide(x)
        reference.step()
        reordered = dict(reversed(params.items())) if frozen(step, "b") and name == "adam" else params
        getattr(optim, name)(reordered, grads, state, **settings)
    assert state["step"] == steps
    for key, x in params.items():
        assert x.dtype == dtype
        tolerance = TOLERANCES[x.real.dtype.name] * 4
        np.testing.assert_allclose(wide(x.numpy()), theirs[key], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("at", "dtype"),
    [
        case(at, dtype, quick=at < 2 and dtype == "float32")
        for at in range(len(SETTINGS))
        for dtype in ("float32", "float64", *["float16", "bfloat16", "complex64"] * (at < 2))
    ],
)
def test_steps_are_pytorchs(at, dtype):
    follow_torch(*SETTINGS[at], dtype)


@pytest.mark.full
@pytest.mark.parametrize("at", [4, 6])
def test_a_parameter_without_a_gradient_keeps_its_own_count(at):
    follow_torch(*SETTINGS[at], "float32", lambda step, key: (key, step < 3) == ("b", True) or (key, step) == ("w", 4))


@pytest.mark.full_on_gpu
def test_a_jitted_step_is_traced_once_and_updates_in_place_with_the_eager_bits():
    traces = []

    def step(params, grads, state, lr):
        traces.append(1)
        optim.adamw(params, grads, state, optim.warmup_lr(state["step"], lr, 3))

    runs = []
    for function in step, tiops.jit(step):
        params, traces[:] = tensors(0), []
        state = optim.init_adam(params)
        views = [x.detach() for x in _trees.flatten((params, state))[0]]
        for at in range(4):
            function(params, tensors(at + 1), state, 0.1 / (at + 1))
        assert_same_trees(views, _trees.flatten((params, state))[0])
        runs.append(views)
    assert_same_trees(*runs)
    assert len(traces) == 1
    costs = profile_of(function, params, tensors(1), state, 0.25)
    assert (costs.waits, costs.copies) == (0, 0)
    assert costs.launches <= len(SHAPES) + 6


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_parameters_have_float32_moments(dtype):
    params, grads = [tiops.ones(4, dtype)], [tiops.full(4, 2.0**-14, dtype)]  # whose square float16 lacks
    state = optim.init_adam(params)
    optim.adam(params, grads, state, 0.25)
    np.testing.assert_allclose(
        state["exp_avg_sq"][0].numpy(), np.full(4, 2.0**-28 / 1000, "float32"), 1e-6, strict=True
    )
    assert params[0].tolist() == [0.75] * 4


@pytest.mark.full_on_gpu
def test_leaves_that_need_gradients_and_a_rate_for_each_branch():
    params = {"body": [tiops.to_tensor([1.0, 2.0], stop_gradient=False), None], "head": tiops.ones(2)}
    (params["body"][0] ** 2).sum().backward()
    grads = {"head": tiops.ones(2), "body": [params["body"][0].grad, None]}
    state = optim.init_sgd(params, momentum=False)
    optim.sgd(params, grads, state, {"body": 0.25, "head": 0.5}, weight_decay={"body": 0, "head": 1.0})
    assert (params["body"][0].tolist(), params["head"].tolist()) == ([0.5, 1], [0, 0])
    assert params["body"][0].requires_grad


@pytest.mark.full
def test_steps_in_a_loop_and_under_vmap():
    def train(start, loop=tiops.fori_loop):
        def body(at, carry):
            params, state = carry
            optim.adam(params, 2 * params, state, optim.cosine_lr(state["step"], 0.1, 5))
            return params, state

        return loop(0, 5, body, (start.copy(), optim.init_adam(start)))[0]

    def unrolled(low, high, body, carry):
        for at in range(low, high):
            carry = body(at, carry)
        return carry

    starts = tiops.to_tensor(normal((3, 4))[0])
    expected = tiops.stack([train(start, unrolled) for start in starts])
    assert_same(train(starts[0]), expected[0])
    assert_same(tiops.vmap(lambda start: train(start, unrolled))(starts), expected)


@pytest.mark.parametrize(
    ("order", "limit", "size"),
    [case(2, 1.0, 1, quick=tiops.get_device() == "cpu")]
    + [
        case(*values, quick=False)
        for values in [
            (2, 99.0, 1),
            (2, math.inf, 1),
            (2, 1.0, 1e30),
            (2, 1, 1e-30),
            (2, 1, 0),
            (1, 1, 1),
            (math.inf, 1, 1),
            (3.5, 1, 1),
        ]
    ],
)
def test_clipping_is_pytorchs(order, limit, size):
    grads = {key: x * np.float32(size) for key, x in arrays(1, shapes={**SHAPES, "none": (0, 2)}).items()}
    theirs = {key: wide(x) for key, x in grads.items() if x.size}
    for x in theirs.values():
        x.grad = x.clone()
    expected = torch.nn.utils.clip_grad_norm_(theirs.values(), limit, order)
    given = {"frozen": None} | {key: tiops.to_tensor(x) for key, x in grads.items()}
    clipped, norm = optim.clip_grad_norm(given, limit, order)
    assert norm == optim.global_norm(given, order)
    assert clipped["frozen"] is None
    np.testing.assert_allclose(norm.item(), expected, 1e-6)
    for key, x in theirs.items():
        np.testing.assert_allclose(clipped[key].numpy(), x.grad, 1e-6)


@pytest.mark.full
def test_the_norm_of_16_bit_and_of_odd_gradients():
    (clipped,), norm = optim.clip_grad_norm([tiops.full(16, 60000, "float16")], 1)
    assert (norm.item(), clipped.dtype, clipped.tolist()) == (240000, "float16", [0.25] * 16)
    assert optim.global_norm([tiops.asarray([3j]), tiops.asarray(4.0)]) == 5
    assert optim.global_norm([tiops.ones(2), tiops.asarray([math.inf])]) == math.inf
    assert tiops.isnan(optim.clip_grad_norm([tiops.ones(2), tiops.asarray([math.nan])], 1)[0][0]).all()


@pytest.mark.parametrize("is_jitted", [False, case(True, quick=False)])
def test_a_tied_weight_does_not_take_two_steps(is_jitted):
    step = tiops.jit(optim.adam) if is_jitted else optim.adam
    weight = tiops.to_tensor(np.ones((2, 2), "float32"))
    for params in [weight, weight], [weight, weight.T]:
        state = optim.init_adam(params)
        with pytest.raises(ValueError, match="adam: params has one tensor twice"):
            step(params, [weight.copy(), weight.copy()], state)
        assert (weight.tolist(), state["step"].item()) == ([[1, 1], [1, 1]], 0)


@pytest.mark.full
def test_parameters_may_be_parts_of_one_tensor():
    whole = tiops.ones(4)
    params = [whole[:2], whole[2:]]
    optim.sgd(params, [tiops.ones(2), tiops.zeros(2)], optim.init_sgd(params), lr=0.5)
    assert whole.tolist() == [0.5, 0.5, 1, 1]


SCHEDULES = [
    ("one_cycle_lr", "OneCycleLR", {"total_steps": 20}),
    (
        "one_cycle_lr",
        "OneCycleLR",
        {"total_steps": 20, "pct_start": 0.33, "anneal_strategy": "linear", "div_factor": 4},
    ),
    ("one_cycle_lr", "OneCycleLR", {"total_steps": 20, "pct_start": 0.0}),
    ("step_lr", "StepLR", {"step_size": 3, "gamma": 0.5}),
    ("multi_step_lr", "MultiStepLR", {"milestones": [2, 7, 7]}),
    ("exponential_lr", "ExponentialLR", {"gamma": 0.9}),
    ("exponential_lr", "ExponentialLR", {"gamma": 0.0}),
    ("linear_lr", "LinearLR", {}),
    ("cosine_lr", "CosineAnnealingLR", {"T_max": 19, "eta_min": 0.01}),
]


@pytest.mark.parametrize("kind", ["number", case("tensor", quick=False), case("traced", quick=False)])
@pytest.mark.parametrize(("name", "theirs", "options"), SCHEDULES)
def test_schedules_are_pytorchs(name, theirs, options, kind):
    optimizer = torch.optim.SGD([torch.ones(1)], 0.3)
    scheduler = getattr(torch.optim.lr_scheduler, theirs)(optimizer, *[0.3] * ("Cycle" in theirs), **options)
    schedule = getattr(optim, name)
    traced = tiops.jit(lambda step, lr: tiops.asarray(schedule(step, lr, **options)))
    for step in range(20):
        if kind == "traced":
            found = traced(float(step), 0.3)
        else:
            found = schedule(step if kind == "number" else tiops.asarray(step), 0.3, **options)
        assert type(found) is float if kind == "number" else found.dtype == "float32"
        assert float(found) == pytest.approx(scheduler.get_last_lr()[0], 1e-12 if kind == "number" else 2e-6, 0)
        optimizer.step()
        scheduler.step()


def test_a_warm_up_and_then_a_cosine_which_stays_at_its_end():
    rates = [optim.warmup_lr(step, optim.cosine_lr(step - 4, 1.0, 2), 4) for step in range(8)]
    assert rates == pytest.approx([0.25, 0.5, 0.75, 1, 1, 0.5, 0, 0])


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("optim.init_adam({'n': tiops.arange(2)})", "init_adam: params must be .* a tensor of int64"),
        ("optim.init_sgd([np.ones(2)])", "init_sgd: params must be .* a ndarray"),
        ("optim.init_sgd({})", "params has no tensor"),
        ("optim.adam(p, p, sgd)", r"adam: the state has no 'exp_avg'; make it with init_adam"),
        ("optim.sgd(p, p, 0.1)", "sgd: the state has no 'step'"),
        ("optim.sgd(p, {'w': p['w']}, sgd)", "grads must have a dict with the keys"),
        ("optim.sgd(p, p | {'w': p['b']}, sgd)", r"grads has float32 of shape \(7,\) where params has"),
        ("optim.sgd(p['w'], p['w'], sgd)", "the state is for 3 tensors, and params has 1"),
        ("optim.sgd(p, None, sgd)", "every gradient is None"),
        ("optim.sgd(p, p, sgd, -0.1)", r"lr must be in \[0, inf\), got -0.1"),
        ("optim.sgd(p, p, sgd, p['b'])", "lr must be a number or a 0-d float tensor"),
        ("optim.sgd(p, p, sgd, nesterov=True)", "nesterov needs a momentum"),
        ("optim.adamw(p, p, adam, betas=(0.9, 1))", r"adamw: betas\[1\] must be in \[0, 1\)"),
        ("optim.adam(p, p, adam, betas=0.9)", "betas must be two numbers"),
        ("optim.adam(p, p, optim.init_adam(tensors(0, 'float64')))", "not one for float32"),
        ("tiops.jit(optim.adam)(p, tensors(1), adam, np.nan)", "lr must be in"),
        ("optim.clip_grad_norm(p, -1)", "max_norm must be in"),
        ("optim.global_norm(p, 0)", "norm_type must be positive"),
        ("optim.cosine_lr(adam, 0.1, 5)", "step must be a number or an integer tensor"),
        ("optim.step_lr(1, 0.1, 0)", "step_size must be at least 1"),
        ("optim.one_cycle_lr(1, 0.1, 9, div_factor=0)", "div_factor must be positive"),
    ],
)
def test_bad_arguments_change_nothing(call, message):
    p = tensors(0)
    sgd, adam = optim.init_sgd(p), optim.init_adam(p)
    with pytest.raises((TypeError, ValueError), match=message):
        eval(call)
    assert_same_trees(p, tensors(0))
    assert sgd["step"].item() == adam["step"].item() == 0
