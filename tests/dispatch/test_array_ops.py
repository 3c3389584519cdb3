"""Ops that never fuse, fed by each other in a graph, where the values between them are never Tensors."""

import numpy as np
import pytest

import tiops
from tiops._compiler import launch_list


def chain(xp, x, at):
    joined = xp.concat([x.T * 2, x[:, :0].T, x.T + 1])
    totals = xp.cumsum(xp.take(joined, at, axis=0), axis=1)
    return xp.searchsorted(xp.cumsum(x[0]), totals) + 1


@pytest.mark.parametrize("columns", [3, 5000])
def test_a_chain_of_them_makes_one_tensor(columns, monkeypatch):
    x, at = np.arange(4 * columns, dtype=np.int32).reshape(4, columns) % 7, np.array([1, -1, 1, 4])
    inputs, made, view = [*map(tiops.to_tensor, (x, at))], [], launch_list.view
    monkeypatch.setattr(launch_list, "view", lambda *arguments: made.append(arguments) or view(*arguments))
    function = tiops.jit(lambda x, at: chain(tiops, x, at))
    function(*inputs)
    made.clear()
    np.testing.assert_array_equal(function(*inputs).numpy(), chain(np, x, at))
    assert len(made) == 1


def test_a_kernel_reads_the_real_part_of_a_view_of_one():
    x = np.arange(4).reshape(2, 2) * np.complex64(1 + 2j)
    found = tiops.jit(lambda x: tiops.diagonal(x @ x).real * 2)(tiops.to_tensor(x))
    np.testing.assert_array_equal(found.numpy(), np.diagonal(x @ x).real * 2)
