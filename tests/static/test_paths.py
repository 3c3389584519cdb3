"""Symbolic sizes against real ones."""

import itertools
import operator
import random

import pytest

from tiops import _shapes, static
from tiops._dispatch.interpreters import overridable

pytestmark = pytest.mark.cpu_only

OPERATIONS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, min, max]
OPERATIONS += [lambda a, b: 1 if a == b else 0, lambda a, b: a if a < b else 3, lambda a, b: abs(a - b)]


def random_function(rng):
    steps = [(rng.choice(OPERATIONS), rng.randrange(count), rng.randrange(count)) for count in range(5, 11)]
    constants = [rng.randint(-3, 7) for _ in range(3)]

    def function(n, m):
        values = [n, m, *constants]
        for operation, a, b in steps:
            values.append(operation(values[a], values[b]))
        return values[5:]

    return function


@pytest.mark.parametrize("seed", range(4))
def test_what_is_inferred_holds_for_all_sizes(seed):
    rng = random.Random(seed)
    for _ in range(40):
        function, real = random_function(rng), {}
        for sizes in itertools.product([*range(9), 100], repeat=2):
            try:
                real[sizes] = function(*sizes)
            except ZeroDivisionError:
                continue
        if not real:
            continue
        with static.program_guard(static.Program()):
            free = static.data("x", [None, None]).shape
            results = overridable(function)(*free)
        for sizes, values in real.items():
            for result, value in zip(results, values, strict=True):
                if type(result) is int:
                    assert result == value
                elif same := [n for n, size in zip(sizes, free, strict=True) if size.var == result.var]:
                    assert same == [value]
                else:
                    low, high = result.var.node.op.range
                    assert low <= value <= high


def test_sizes_that_cancel_are_fixed():
    with static.program_guard(static.Program()):
        found = overridable(
            lambda n, m: (6 * n // n, 6 * n % 3, n * m // m - n, n // 4 * 4 + n % 4 - n, n + 1 > n // 2)
        )
        assert repr(found(*static.data("x", [None, None]).shape)) == "(6, 0, 0, 0, True)"


def test_a_slice_of_a_traced_size_takes_what_pythons_does():
    class Traced(int):
        """Takes the way of arithmetic."""

    ends = [None, *range(-5, 6)]
    for size, *parts in itertools.product(range(5), ends, ends, [None, -3, -2, -1, 1, 2, 3]):
        chosen = range(size)[slice(*parts)]
        assert _shapes.span("index", slice(*parts), Traced(size)) == (chosen.start, chosen.step, len(chosen))
