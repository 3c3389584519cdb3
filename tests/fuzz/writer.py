"""Proposes random steps, and keeps those that the mirror accepts."""

import random

import numpy as np

from fuzz.dtypes import is_number, kind
from fuzz.mirror import Mirror, parts_of
from fuzz.program import OPERATORS, Program, Step, Unfit
from tiops import _dtypes
from tiops.testing._table import ROWS

FAMILY = 16  # so many seeds in a row have the same dtypes and ops, and so share most of their eager kernels

SIZES = (5, 7, 3)  # all different, so that shapes which fit here mostly fit at any sizes
_SHAPES = ["(n, m)"] * 4 + [
    "(k, n, m)",
    "(m,)",
    "(m,)",
    "(n, 1)",
    "(min(m, 129), min(m, 129))",
    "(m, n)",
    "(k, 1, m)",
    "()",
]
_DTYPES = [dtype.name for dtype in _dtypes.ALL] + ["float32"] * 4 + ["float16", "bfloat16", "int32"]
_COMPARISONS = {"less": "<", "greater_equal": ">=", "equal": "==", "not_equal": "!="}
# Functions with a range of their own, such as `betainc`, take many seconds to compile.
_MAPS = [name for name, row in ROWS.items() if row.elementwise and not row.call and not (row.applies and row.floor)]
_REDUCTIONS = ["sum", "sum", "mean", "prod", "max", "min", "any", "all"]
_MOMENTS = ["mean", "var", "std"]
_FOLDS = [*_REDUCTIONS, "argmax", "argmin", "cumsum", "cumsum", "cumprod", "sort", "argsort", "matmul", "matmul"]
_NUMBERS = [
    "0",
    "1",
    "2",
    "3",
    "(-1)",
    "100",
    "True",
    "0.5",
    "0.1",
    "(-0.0)",
    "2.0",
    "(-2.5)",
    "1e30",
    "np.inf",
    "np.nan",
]
_LOSSY = ["[0.1]", "[-1700000000.5]", "2147483646.5", "2049"]  # float32, or a 16-bit float, would round them
_SLICES = [":", ":", "::-1", "1:", ":-1", "::2", "1::2", "::-2", "-2::-3", ":1", "2:70"]
_OVERLAPS = [
    ("1:", ":-1"),
    (":-1", "1:"),
    (":", "::-1"),
    ("::-1", ":"),
    (":0:-1", ":-1"),
    (":", ":1"),
    (":-2:2", "2::2"),
]


class Writer:
    def __init__(self, seed):
        family, self.rng = random.Random(f"family {seed // FAMILY}"), random.Random(seed)
        self.dtypes = family.sample(_DTYPES, family.choice([1, 2, 2]))
        kinds = {kind(np.dtype(name)) for name in self.dtypes}
        usable = [name for name in _MAPS if kinds & set(ROWS[name].kinds)]
        self.operators = family.sample([name for name in OPERATORS if name in usable and name != "pow"], 1)
        self.operators.append(family.choice(["add", "multiply"]))
        # Each op draws its own rank, so that a new row in the table leaves most seeds' programs as they were.
        ranked = sorted(usable, key=lambda name: random.Random(f"{name} {seed // FAMILY}").random())
        self.maps = [*self.operators, *ranked[:3]]
        self.comparison, self.folds = family.choice([*_COMPARISONS]), family.sample(_FOLDS, 2)
        moment = random.Random(f"moment {seed // FAMILY}").choice(_MOMENTS)
        self.folds = [moment if name == "mean" else name for name in self.folds]
        self.simulates = seed // FAMILY % 5 in (1, 2)  # with stencils, masks, and updates of the caller's tensors
        self.fuses = self.rng.random() < 0.8 or self.simulates
        self.hidden = set()  # the values whose size a graph does not know
        # The gradients' mirror numbers whole elements, so it cannot follow a view of half of each.
        self.takes_parts = "c" in kinds and seed % 2 == 1
        self.mirror, self.steps = Mirror(Program((), (), SIZES)), []

    def add(self, step):
        """Keep a step if it fits, and return its name."""
        if step.kind != "write":
            step = step._replace(name=f"{'x' if step.kind == 'input' else 'v'}{len(self.steps)}")
        for part in parts_of(step):
            self.mirror.record(part, self.mirror.expect(part).values)
        self.steps.append(step)
        return step.name

    @property
    def used(self):
        return set().union(*(step.uses for step in self.steps))

    def attempt(self, propose):
        kept = len(self.steps)
        for _ in range(5):
            try:
                return propose()
            except Unfit:
                del self.steps[kept:]

    def pick(self, fits=lambda x: True):
        """Return a tensor's name, mostly a recent or unused one, and its array."""
        found = [(step.name, self.mirror.names[step.name]) for step in self.steps if step.name]
        found = [(name, x) for name, x in found if name not in self.hidden and not is_number(x) and fits(x)]
        if not found:
            raise Unfit("there is none")
        if self.rng.random() < 0.5:
            found = [(name, x) for name, x in found if name not in self.used] or found
        return found[max(self.rng.randrange(len(found)) for _ in range(2))]

    def operand(self):
        if self.rng.random() < 0.7:
            return self.pick()[0]
        dtype, numbers = self.rng.choice(self.dtypes), [step.name for step in self.steps if step.op == "number"]
        own = f"np.dtype('{dtype}').type({self.rng.choice([0, 2, 3])})"
        array = f"sample({self.salt()}, '{dtype}', (m,), special)"
        return self.rng.choice([*_NUMBERS, *[own, array, *numbers] * 4, *["(1-2j)"] * 4 * dtype.startswith("complex")])

    def axis(self, x):
        if not x.ndim:
            raise Unfit("no axis")
        return self.rng.randrange(-x.ndim, x.ndim)

    def salt(self):
        return f"seed + {self.rng.randrange(100)}"

    def inputs(self):
        for at in range(3):
            shape, dtype = self.rng.choice(_SHAPES if at else _SHAPES[:5]), self.dtypes[at % len(self.dtypes)]
            strided = self.rng.choice([""] * 6 + ["[::-1]", "[..., ::-1]"]) * (shape != "()")
            self.add(Step("input", f"xp.to_tensor(sample(seed + {at}, '{dtype}', {shape}, special)){strided}"))
        if self.rng.random() < 0.3:
            self.add(Step("input", "(0.1, -3.0, 1e-3, -0.0)[seed % 4]", op="number"))

    def state(self):
        """Return some tensors for a function to update, of which some may overlap."""
        tensors = [step.name for step in self.steps if step.op != "number"]
        names = [self.add(Step("move", "{0}.copy()", (name,))) for name in tensors[: self.rng.randint(1, 3)]]
        if self.rng.random() < 0.3:  # parts of one tensor, in place of it or beside it
            texts = self.rng.sample(["{0}", "{0}.T", "{0}[::-1]", "{0}[1:]", "{0}[:1]", "{0}[::2]", "{0}[1::2]"], 2)
            names += [self.add(Step("view", text, (names[0],))) for text in texts]
        return names

    def shifted(self, name, x):
        """Return a tensor's neighbours, in its own shape."""
        rng, axis = self.rng, self.axis(x) % x.ndim
        before, choice = ":, " * axis, rng.random()
        if choice < 0.4:
            axes = rng.choice([axis, axis, axis, None, (0, -1)])
            return self.add(Step("move", f"xp.roll({{0}}, {rng.choice([-2, -1, 1, 3])}, axis={axes})", (name,)))
        if choice < 0.6:
            ends = [
                self.add(Step("view", f"{{0}}[{before}{part}]", (name,))) for part in ("1:", rng.choice([":1", "-1:"]))
            ]
            return self.add(Step("move", f"xp.concatenate([{{0}}, {{1}}], axis={axis})", tuple(rng.sample(ends, 2))))
        mode = rng.choice(["'constant'", "constant_values=1", "'edge'", "'reflect'", "'symmetric'", "'wrap'"])
        padded = self.add(Step("move", f"xp.pad({{0}}, 1, {mode})", (name,)))
        key = ", ".join(rng.choice(["2:", "1:-1", ":-2", "-2:0:-1"]) for _ in x.shape)
        return self.add(Step("view", f"{{0}}[{key}]", (padded,)))

    def combined(self, *operands):
        op = self.rng.choice(self.operators)
        return self.add(Step("map", f"{{0}} {OPERATORS[op]} {{1}}", operands, op))

    def stencil(self):
        name, x = self.pick(lambda x: 0 < x.ndim < 4)
        source = self.combined(name, "2") if self.rng.random() < 0.4 else name
        total = self.combined(self.shifted(source, x), self.rng.choice([name, self.shifted(source, x)]))
        if x.flags.writeable and self.rng.random() < 0.4:
            self.add(Step("write", "{0}[...]", (name, total), self.rng.choice(["", *self.operators])))

    def masked(self):
        name, x = self.pick(lambda x: x.ndim and x.flags.writeable)
        text = f"{{0}}[{self.condition(lambda c: c.ndim and c.shape == x.shape[: c.ndim])}]"
        values, first = self.rng.choice(_NUMBERS[:5]), len(self.steps)
        if self.rng.random() < 0.7:
            other = self.pick(lambda y: y.shape == x.shape)[0]
            values = self.combined(self.add(Step("move", text, (other,))), values)
        self.add(Step("write", text, (name, values), self.rng.choice(["", *self.operators])))
        self.hidden.update(step.name for step in self.steps[first:] if step.name)

    def basic_key(self, x):
        items = [self.rng.choice([*_SLICES, "0", "-1"]) for _ in range(self.rng.randint(min(x.ndim, 1), x.ndim))]
        for extra in ("None", "..."):
            if self.rng.random() < 0.2:
                items.insert(self.rng.randint(0, len(items)), extra)
        return ", ".join(items) or "..."

    def array_key(self, x, *, counted=True):
        """Unless the places are `counted`, a graph can take a mask that is a tensor."""
        rng, axis = self.rng, self.axis(x) % x.ndim
        before, choice = [rng.choice([":", ":", "::-1", "0"]) for _ in range(axis)], rng.random()
        if choice < 0.3 and not (counted and self.fuses):
            return self.condition(lambda c: c.ndim and c.shape == x.shape[: c.ndim])
        if choice < 0.45:
            return ", ".join([*before, f"mask({self.salt()}, {{0}}.shape[{axis}:{axis + rng.randint(1, 2)}])"])
        if choice < 0.55:
            index, _ = self.pick(lambda index: index.dtype.kind in "iu" and index.ndim < 3)
            return ", ".join([*before, f"{index} % {{0}}.shape[{axis}]"])
        shape, items = rng.choice(["(4,)", "(2, 3)", f"{{0}}.shape[{axis}]"]), before
        for at in range(axis, x.ndim):
            index = f"positions({self.salt()}, {shape}, {{0}}.shape[{at}])"
            arrays = [index, f"xp.asarray({index})"]
            items.append(rng.choice(arrays if at == axis else [*arrays, ":", ":", "::2", "-1"]))
        return ", ".join(items)

    def condition(self, fits=lambda c: True):
        name, x = self.pick(fits)
        if x.dtype == bool:
            return name
        text = f"{{0}} {_COMPARISONS[self.comparison]} {{1}}"
        other = self.rng.choice(["1", self.pick(lambda y: y.shape == x.shape)[0]])
        return self.add(Step("map", text, (name, other), self.comparison))

    def view(self):
        name, x = self.pick()
        if x.dtype.kind == "c" and self.takes_parts and self.rng.random() < 0.5:
            return self.add(Step("view", self.rng.choice(["{0}.real", "{0}.imag"]), (name,)))
        texts = [f"{{0}}[{self.basic_key(x)}]"] * 6 + ["{0}.reshape(-1)", "{0}.reshape({0}.shape[::-1])"]
        texts += ["xp.broadcast_to({0}, (2, *{0}.shape))"] * (x.ndim < 3)
        if x.ndim:
            axis = self.axis(x)
            texts += [f"xp.expand_dims({{0}}, {axis})", f"xp.array_split({{0}}, 2, axis={axis})[1]", "xp.squeeze({0})"]
            texts += [f"xp.lib.stride_tricks.sliding_window_view({{0}}, 2, axis={axis})"]
        if x.ndim > 1:
            one, other = self.rng.sample(range(x.ndim), 2)
            texts += [f"xp.swapaxes({{0}}, {one}, {other})", f"xp.moveaxis({{0}}, {one}, -1)", "{0}.T"]
            texts += [f"xp.diagonal({{0}}, {self.rng.randint(-1, 1)}, {one}, {other})", f"xp.flip({{0}}, {one})"]
        return self.add(Step("view", self.rng.choice(texts), (name,)))

    def gather(self):
        name, x = self.pick()
        axis = self.axis(x)
        texts = [f"{{0}}[{self.array_key(x)}]"] * 6 + [
            f"xp.take_along_axis({{0}}, positions({self.salt()}, {{0}}.shape, {{0}}.shape[{axis}]), axis={axis})",
            f"xp.roll({{0}}, {self.rng.randint(-3, 3)}, axis={axis})",
            f"xp.repeat({{0}}, 2, axis={axis})",
            "xp.tile({0}, 2)",
            f"xp.take({{0}}, positions({self.salt()}, (2, 2), {{0}}.shape[{axis}]), axis={axis})",
            f"xp.pad({{0}}, (1, 2), mode={self.rng.choice(['constant', 'edge', 'reflect', 'wrap'])!r})",
            *["xp.tril({0})"] * (x.ndim > 1),
        ]
        self.add(Step("move", self.rng.choice(texts), (name,)))

    def join(self):
        name, x = self.pick()
        text = f"xp.{self.rng.choice(['concatenate', 'stack'])}([{{0}}, {{1}}], axis={self.axis(x)})"
        self.add(Step("move", text, (name, self.pick(lambda y: y.ndim == x.ndim)[0])))

    def map(self):
        op = self.rng.choice(self.maps)
        operands = [self.pick()[0], *(self.operand() for _ in ROWS[op].ranges[1:])]
        if len(operands) == 2 and self.rng.random() < 0.15:
            operands[1] = self.rng.choice(_LOSSY)
        if op != "clip":
            self.rng.shuffle(operands)
        call = f"xp.{op}({', '.join(f'{{{at}}}' for at in range(len(operands)))})"
        call += ".copy()" * (ROWS[op].runs == "view")
        self.add(Step("map", f"{{0}} {OPERATORS[op]} {{1}}" if op in OPERATORS else call, tuple(operands), op))

    def choose(self):
        if self.rng.random() < 0.3:
            self.add(Step("map", "xp.clip({0}, {1}, {2})", (self.pick()[0], self.operand(), self.operand()), "clip"))
        else:
            self.add(
                Step("map", "xp.where({0}, {1}, {2})", (self.condition(), self.operand(), self.operand()), "where")
            )

    def cast(self):
        dtype = self.rng.choice([*self.dtypes * 3, self.rng.choice(_DTYPES)])
        self.add(Step("cast", f"{{0}}.astype('{dtype}')", (self.pick()[0],), dtype))

    def fold(self):
        op, (name, x) = self.rng.choice(self.folds), self.pick()
        if op == "matmul":
            other, y = self.pick(lambda y: y.ndim and x.shape[-1:] in (y.shape[-2:][:1], y.shape[-1:]))
            if y.shape[-2:][0] != x.shape[-1]:
                other = self.add(Step("view", "{0}.mT", (other,)))
            self.add(Step("fold", "{0} @ {1}", (name, other), op))
            return
        if op in (*_REDUCTIONS, *_MOMENTS):
            axes = tuple(self.rng.sample(range(x.ndim), self.rng.randint(min(x.ndim, 1), x.ndim)))
            options = f"axis={self.rng.choice([None, axes, axes])}, keepdims={self.rng.random() < 0.5}"
        else:
            options = f"axis={self.axis(x)}" + ", stable=True" * op.endswith("sort")
        self.add(Step("fold", f"xp.{op}({{0}}, {options})", (name,), op))

    def write(self):
        rng = self.rng
        if rng.random() < 0.2:
            self.add(Step("move", "{0}.copy()", (self.pick()[0],)))
        name, x = self.pick(lambda x: x.flags.writeable)
        op, choice = rng.choice(["", "", *self.operators]), rng.random()
        if choice < 0.25:
            before, (to, source) = ":, " * (self.axis(x) % x.ndim), rng.choice(_OVERLAPS)
            text, values = f"{{0}}[{before}{to}]", self.add(Step("view", f"{{0}}[{before}{source}]", (name,)))
        elif choice < 0.35 and not op:
            text, values = f"{{0}}[{self.array_key(x, counted=False)}]", rng.choice(_NUMBERS)
        else:
            key = self.array_key(x) if choice < 0.65 else self.basic_key(x)
            text = "{0}" if op and choice > 0.85 else f"{{0}}[{key}]"
            values = self.values_for(Step("move", text, (name,)), x)
        self.add(Step("write", text, (name, values), op))

    def values_for(self, read, x):
        """Return an operand that fits the part of x that a step reads."""
        shape, choice = self.mirror.expect(read).values.shape, self.rng.random()
        if choice < 0.2:
            return self.operand()
        if choice < 0.5:
            return self.pick(lambda y: y.shape == shape[len(shape) - y.ndim :])[0]
        other, _ = self.pick(lambda y: y.shape == x.shape)
        part = self.add(read._replace(operands=(other,), kind="move" if any(c in read.text for c in "(vx") else "view"))
        return self.add(Step("view", "{0}[::-1]", (part,))) if shape and choice < 0.8 else part
