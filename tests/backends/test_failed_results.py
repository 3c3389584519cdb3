"""On a GPU, every read of a failed result raises, and of what is made from it. Nothing else does."""

import pickle
import random
from functools import partial

import numpy as np
import pytest

import tiops
from tiops._backends.gpu import faults
from tiops.nn.functional import cross_entropy

pytestmark = pytest.mark.gpu_only

VALUES = [1.0, 2.0, 3.0]


@pytest.fixture
def x():
    return tiops.asarray(VALUES)


def indices(*values):
    return tiops.asarray(values)


def assert_failed(tensor, error=IndexError):
    for _ in range(2):
        with pytest.raises(error, match="not valid"):
            tensor.numpy()


def scattered(x, at):
    x = x.copy()
    x[at] = 5.0
    return x


FAILURES = {
    "index": (IndexError, lambda x: x[indices(0, 3)]),
    "two indices": (IndexError, lambda x: x[None][indices(1), indices(0)]),
    "along an axis": (IndexError, lambda x: tiops.take_along_axis(x, indices(-4), 0)),
    "an empty axis": (IndexError, lambda x: x[:0][indices(0)]),
    "empty rows": (IndexError, lambda x: x[:, None][:, :0][indices(3)]),
    "jitted scatter": (IndexError, lambda x: tiops.jit(scattered)(x, indices(0, 3))),
    "exponent": (ValueError, lambda x: indices(2) ** indices(-1)),
    "label": (ValueError, lambda x: cross_entropy(x[None], indices(3))),
    "probability": (ValueError, lambda x: tiops.bernoulli(x)),
    "weights": (ValueError, lambda x: tiops.multinomial(-x, 1)),
}


@pytest.mark.parametrize("name", FAILURES)
def test_only_the_failed_result_raises(x, name):
    error, fail = FAILURES[name]
    before, bad, after = x[indices(1)], fail(x), x[indices(2)]
    assert (x.tolist(), before.tolist(), after.tolist()) == (VALUES, [2], [3])
    assert_failed(bad, error)
    assert (x.tolist(), x[indices(0)].tolist(), (before + after).tolist()) == (VALUES, [1], [5])
    assert_failed(bad, error)


@pytest.mark.parametrize("read_first", [False, True])
def test_what_is_made_from_it_fails(x, read_first):
    bad = x[indices(0, 1, 7)]
    if read_first:
        assert_failed(bad)
    made = [bad[:1], bad + x, bad.sum(), bad @ x, tiops.concat([x, bad]), tiops.sort(bad), tiops.jit(tiops.add)(bad, x)]
    for tensor in (*made, bad.cumsum(), tiops.fft.fft(bad), bad.detach(), x[(bad > 0).astype("int64")]):
        assert_failed(tensor)
    assert tiops.zeros_like(bad).tolist() == [0, 0, 0]


def test_every_kind_of_read_raises(x, tmp_path):
    bad = x[indices(7)]
    reads = [
        float,
        bool,
        repr,
        np.asarray,
        pickle.dumps,
        tiops.nonzero,
        lambda t: tiops.linalg.eigvals(t[None]),
        np.spacing,
    ]
    reads += [lambda t: t.to("cpu"), lambda t: tiops.save(t, tmp_path / "t.npy"), lambda t: tiops.asarray([t])]
    for read in reads:
        with pytest.raises(IndexError):
            read(bad)


def test_a_gradient_fails_with_its_loss(x):
    w, other = (tiops.to_tensor(VALUES, stop_gradient=False) for _ in range(2))
    loss = w[indices(0, 7)].sum()
    assert_failed(loss)
    loss.backward()
    (other * x).sum().backward()
    assert_failed(w.grad)
    assert other.grad.tolist() == VALUES


@pytest.mark.parametrize("taped", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        "x[...] = bad",
        "x[[0, 2, 1]] = bad",
        "x += bad",
        "x[bad > 0] = 9",
        "x[indices(0, 7)] = 9",
        "x[(bad > 0).astype('int64')] = 9",
        "tiops.put_along_axis(x, indices(0, 7), 9, 0)",
        "np.add(bad, 1, out=x)",
        "x += bad * x.detach()[indices(0, 1, 2)]",
        "x[:0][indices(0)] = 9",
        "tiops.jit(lambda x, y: x.__iadd__(y * 2))(x, bad)",
        "tiops.jit(lambda x, at: x.__setitem__(at, 9))(x, indices(0, 7))",
    ],
)
def test_a_failed_update_changes_nothing_and_raises_at_the_next_read(line, taped):
    x = tiops.to_tensor(VALUES, stop_gradient=not taped).copy()
    exec(line, {**globals(), "x": x, "bad": x.detach()[indices(0, 1, 7)] if "bad" in line else None})
    made = x + x
    with pytest.raises(IndexError, match="an update of this tensor was left out"):
        x.tolist()
    assert x.tolist() == VALUES
    assert (x + x).tolist() == [2, 4, 6]
    assert_failed(made)


def test_an_update_from_a_known_failure_raises_at_once(x):
    assert_failed(bad := x[indices(0, 1, 7)])
    for update in x.__iadd__, partial(x.__setitem__, ...), partial(tiops.jit(lambda x, y: x.__iadd__(y * 2)), x):
        with pytest.raises(IndexError):
            update(bad)
    assert x.tolist() == VALUES


def test_only_the_updates_that_depend_on_a_failure_are_left_out(x):
    targets, bad = [x.copy() for _ in range(4)], x[indices(0, 1, 7)]
    good = [x[indices(0, 1, 2)] for _ in range(40)]
    targets[0] += good[0]
    targets[1] += good[0] + good[-1]
    targets[2] += good[-1] + bad
    targets[2] += x
    targets[3] += targets[2]
    assert [target.tolist() for target in targets[:2]] == [[2, 4, 6], [3, 6, 9]]
    with pytest.raises(IndexError):
        tiops.synchronize()
    assert [target.tolist() for target in targets[2:]] == [[2, 4, 6], VALUES]


def test_a_failed_result_stays_failed_through_updates(x):
    bad = x[indices(0, 1, 7)]
    bad += x[indices(0, 1, 8)]
    assert_failed(bad)
    bad += x
    assert_failed(bad)


def test_no_gradient_passes_an_update_that_was_left_out(x):
    h = tiops.to_tensor(VALUES, stop_gradient=False).copy()
    h[:1] = x[indices(7)]
    with pytest.raises(IndexError):
        tiops.synchronize()
    with pytest.raises(IndexError):
        h.sum().backward()


@pytest.mark.full
@pytest.mark.parametrize("source", [lambda y: y, lambda y: y.T], ids=["packed", "in tiles"])
def test_every_schedule_can_leave_an_update_out(source):
    x, rows = tiops.ones((128, 128), "float16"), np.arange(128)
    values = tiops.full((128, 128), 2, "float16")
    x += source(values[tiops.asarray(rows + 1)])
    x += source(values[tiops.asarray(rows)])
    with pytest.raises(IndexError):
        x.numpy()
    assert (x.numpy() == 3).all()


def test_synchronize_tells_once_of_a_failure_that_nobody_read(x):
    bad = x[indices(7)]
    assert x[indices(0)].item() == x[indices(0)].item() == 1
    with pytest.raises(IndexError):
        tiops.synchronize()
    tiops.synchronize()
    assert_failed(bad)


def test_each_failure_keeps_its_own_error(x):
    one, other = x[indices(7)], indices(2) ** indices(-1)
    assert_failed(other, ValueError)
    assert_failed(one, IndexError)


@pytest.mark.full
def test_a_long_run_without_a_read(x):
    good, total, spoiled = indices(1), x[:1], x[indices(7)]
    updated, kept = x[:1].copy(), x[:1].copy()
    for step in range(steps := 2 * faults.FLAGS + 10):
        total, spoiled = total + (term := x[good]), spoiled + term
        if step in (faults.FLAGS + 5, steps - 1):  # with flags in two batches
            updated[...] = total
        if step == faults.FLAGS + 5:
            kept[...] = spoiled
    assert total.item() == updated.item() == 1 + 2 * steps
    assert_failed(spoiled)
    assert kept.item() == 1


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_fail_just_where_they_depend_on_a_failure(x, seed):
    rng, made = random.Random(seed), [(x, np.float32(VALUES))]
    for _ in range(150):
        (a, a_values), (b, b_values) = rng.choice(made), rng.choice(made[:4])
        if rng.random() < 0.6:
            at = rng.choices([0, 1, -1, 3], [9, 9, 9, 1], k=3)
            made.append((a[indices(*at)], None if a_values is None or 3 in at else a_values[at]))
        else:
            made.append((a + b, None if a_values is None or b_values is None else a_values + b_values))
        if rng.random() < 0.2:
            check(*rng.choice(made))
    for tensor, values in made:
        check(tensor, values)


def check(tensor, values):
    if values is None:
        assert_failed(tensor)
    else:
        assert tensor.tolist() == values.tolist()


@pytest.mark.gpu_only
@pytest.mark.parametrize("line", ["x[bad[0], none]", "x[bad][:0] + 1", "x[bad][:0].sum()", "x[bad][:0].copy()"])
def test_a_result_fails_with_its_inputs_though_no_kernel_makes_it(line):
    names = {"x": tiops.ones((2, 3)), "bad": tiops.to_tensor([5]), "none": tiops.to_tensor(np.zeros(0, "int64"))}
    with pytest.raises(IndexError, match="out of range"):
        eval(line, names).numpy()
    assert names["x"].tolist() == [[1] * 3] * 2
