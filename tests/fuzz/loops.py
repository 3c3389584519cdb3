"""Makes a program the body of a loop, a branch and a checkpoint, and holds those to the same calls made eagerly."""

from collections import Counter

import numpy as np

import tiops
from fuzz.dtypes import is_inexact, is_number
from fuzz.gradients import pulled_back
from fuzz.mirror import quietly
from fuzz.oracle import differs
from fuzz.program import Fault

_MOST_ELEMENTS = 5000


def _in_python(step, carry, length, reverse):
    ys = []
    for _ in range(length):
        carry, y = step([x.copy() for x in carry], None)
        ys.insert(0 if reverse else len(ys), [x.copy() for x in y])
    return [*carry, *map(tiops.stack, zip(*ys, strict=True))]


def _by_scan(step, carry, length, reverse):
    carry, ys = tiops.scan(step, carry, length=length, reverse=reverse)
    return [*carry, *ys]


def _by_while(step, carry, length, reverse):
    def advance(state):
        count, carry = state
        return count + 1, tiops.cond(count % 2 == 0, lambda carry: step(carry, None)[0], lambda carry: carry, carry)

    return tiops.while_loop(lambda state: state[0] < 2 * length, advance, (0, carry))[1]


def _compare(kind, call, expected, wrong=differs):
    try:
        found = [x.numpy() for x in call()]
    except Exception as error:
        raise Fault(f"{kind} {type(error).__name__}", str(error)) from error
    for at, (actual, right) in enumerate(zip(found, expected, strict=False)):
        with quietly():
            if (actual.dtype, actual.shape) != (right.dtype, right.shape) or np.any(wrong(actual, right)):
                raise Fault(kind, f"result {at}: got {actual!r}, expected {right!r}")


def check_looped(program, function, inputs):
    """Each input takes, at the next step, the last unused result of its dtype and shape, in place or anew."""
    slots = [at for at, item in enumerate(inputs) if not is_number(item)]
    if max(inputs[at].size for at in slots) > _MOST_ELEMENTS:
        return Counter()

    def called(tensors):
        return function(*(dict(enumerate(inputs)) | dict(zip(slots, tensors, strict=True))).values())

    def step(carry, _):
        results = [x.copy() for x in called(carry)]
        unused, carry = [*results], [*carry]
        for at, x in enumerate(carry):
            fits = [k for k, y in enumerate(unused) if (y.dtype, y.shape) == (x.dtype, x.shape)]
            if fits and at == 1:
                x[...] = unused.pop(fits[-1])
            elif fits:
                carry[at] = unused.pop(fits[-1])
        return carry, results

    # From 8 steps on, a loop may be one kernel.
    arguments = step, [inputs[at] for at in slots], (3, 9)[program.seed // 2 % 2], program.seed % 2 == 0
    try:
        expected = [x.numpy() for x in _in_python(*arguments)]
    except (ValueError, IndexError):  # a later step has met a bad value
        return Counter()
    loop = (_by_scan, _by_scan, _by_while)[program.seed % 5 % 3]
    _compare(loop.__name__, tiops.jit(lambda: loop(*arguments)), expected)
    return Counter({"looped runs": 1}) + _check_gradients(program, function, called, inputs, slots)


def _check_gradients(program, function, called, inputs, slots):
    def scanned(*given):
        ys = tiops.scan(lambda _, rows: (None, called(rows)), None, [given[at][None] for at in slots])[1]
        return [y[0] for y in ys]

    if not program.gradient or not any(is_inexact(inputs[at]) for at in slots):
        return Counter()
    try:
        expected = [x.numpy() for x in pulled_back("vjp", function, inputs)]
    except tiops.GradientError:  # a write has changed what the tape needs
        return Counter()
    for wrapped in scanned, tiops.checkpoint(function):
        # A gradient of zeros that is added in may change a zero's sign.
        _compare(
            "looped gradient",
            lambda wrapped=wrapped: pulled_back("vjp", wrapped, inputs),
            expected,
            lambda actual, right: differs(actual, right) & (actual != right),
        )
    return Counter({"looped gradients": 1})
