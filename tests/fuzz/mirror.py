"""A program's variables as NumPy arrays, which share memory as the tensors should."""

import re
import warnings
from contextlib import contextmanager

import numpy as np

from fuzz import oracle
from fuzz.dtypes import converted, promoted
from fuzz.oracle import MOST_ELEMENTS, Expected
from fuzz.program import Refused, Step, Unfit


@contextmanager
def quietly():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


@contextmanager
def _refusals():
    try:
        with quietly():
            yield
    except (ValueError, IndexError) as error:
        raise Refused(str(error)) from error
    except OverflowError as error:
        raise Unfit(str(error)) from error


def parts_of(step):
    """Split an augmented assignment into the steps that give its value, and the write of that."""
    if step.kind != "write" or not step.op:
        return [step]
    target, other = step.operands
    return [
        Step("move", step.text, (target,), name="v998"),
        Step("map", f"xp.{step.op}({{0}}, {{1}})", ("v998", other), step.op, "v999"),
        step._replace(operands=(target, "v999")),
    ]


class Mirror:
    def __init__(self, program, on_gpu=False):
        self.names = {**program.namespace(), "xp": np}
        self.on_gpu = on_gpu

    def operands(self, step):
        return [eval(operand, self.names) for operand in step.operands]

    def apply(self, step, *operands):
        """Run a step in NumPy on any operands. Its indices and masks are the mirror's."""
        given = {f"operand{at}": operand for at, operand in enumerate(operands)}
        if step.kind == "write":
            text = step.text if "[" in step.text else step.text + "[...]"
            return exec(f"{text.format(*given)} = operand1", self.names, given)
        result = eval(step.text.format(*given), self.names, given)
        if step.kind != "view" or isinstance(result, np.generic):
            return np.array(result, order="C")
        if "diagonal" in step.text:  # read-only in NumPy alone
            result.flags.writeable = operands[0].flags.writeable
        return result

    def expect(self, step):
        """Return what a step must give, and change nothing. For a write, that is what is written."""
        if not step.uses <= self.names.keys():
            raise Unfit("it uses a step that was left out")
        with _refusals():
            if step.kind == "input":
                return Expected(eval(step.text.replace("xp.to_tensor", ""), self.names))
            operands = self.operands(step)
            if step.kind == "map":
                return oracle.elementwise(step.op, operands, self.on_gpu)
            if step.kind == "cast":
                return oracle.cast(operands[0], np.dtype(step.op))
            if not np.ndim(operands[0]) and re.search(r"xp\.tri|axis=-?\d", step.text):
                raise Unfit("NumPy lets a 0-d array have an axis in some functions, where tiops raises")
            if "xp.tri" in step.text and operands[0].ndim == 1 and operands[0].size ** 2 > MOST_ELEMENTS:
                raise Unfit("too large")
            if step.kind == "fold":
                return oracle.fold(step.op, lambda *arrays: self.apply(step, *arrays), operands, self.on_gpu)
            indices = [self.names[name] for name in step.uses if f"{name} %" in step.text]
            if any(index.size * operands[0].size > 20 * MOST_ELEMENTS for index in indices):
                raise Unfit("too large")
            if "xp.take(" in step.text and not operands[0].size:
                raise Unfit("NumPy may let an index into an empty axis pass, where tiops raises")
            if step.kind == "write":
                return self._written(step, *operands)
            if step.kind == "move":
                operands = [converted(operand, promoted(operands)) for operand in operands]
            values = self.apply(step, *operands)
            if values.size > MOST_ELEMENTS:
                raise Unfit("too large")
            return Expected(values)

    def _written(self, step, target, values):
        if not target.flags.writeable:
            raise Unfit("read-only")
        values = oracle.stored_in(target, values, step.op)
        part = self.apply(step._replace(kind="move"), target)
        if values.shape != part.shape if step.op else np.broadcast_shapes(values.shape, part.shape) != part.shape:
            raise Unfit("the values do not fit")
        self.apply(step, target.copy(), values)
        return Expected(values)

    def record(self, step, values):
        """Carry out a step that has these values."""
        if step.kind == "write":
            with quietly():
                self.apply(step, self.names[step.operands[0]], values)
            return
        if step.op in ("sort", "argsort"):  # the sorted axis is contiguous, which decides whether a reshape copies
            axis = int(re.search(r"axis=(-?\d+)", step.text)[1])
            values = values.swapaxes(axis, -1).copy().swapaxes(axis, -1)
        self.names[step.name] = values
        if step.kind == "input" and isinstance(values, np.ndarray):
            values.flags.writeable = False  # a jitted function cannot update its arguments
