"""Calls of every NumPy function that tiops takes over, as text, made from NumPy's own signatures."""

import inspect
import itertools
import random
import re

import numpy as np
import scipy.special

from tiops._interop.numpy import functions, ufuncs

nan, inf = np.nan, np.inf
ARRAYS = {
    "x": np.array([[0.5, -1.5, 2.5], [4, 0, -0.25]]),
    "v": np.array([2.5, -1, 0.5]),
    "s": np.array([[4.0, 1, 0.5], [2, 5, -1], [0.25, 3, 6]]),
    "t": np.sin(np.arange(1.0, 19) ** 2).reshape(2, 3, 3),
    "n": np.array([[1, nan, 3], [nan, -inf, -0.0], [inf, 1, 1]]),
    "w": np.array([nan, -inf, nan]),
    "f": np.float32([1.5, -2, 0]),
    "y": np.float16([0.5, -3, 2]),
    "i": np.array([[3, -7, 0], [1, 3, 25], [-1, 2, 2]]),
    "k": np.array([2, 0, 1]),
    "u": np.uint8([200, 0, 3]),
    "h": np.int8([100, -128, 1]),
    "q": np.uint64([2**63 + 2**20, 0, 1]),
    "m": np.array([[1, 0, 1], [0, 0, 1], [1, 1, 0]], bool),
    "b": np.array([1, 0, 1], bool),
    "z": np.array([[1 + 2j, -1j, 0], [2, 1 - 1j, -3 + 1j], [1j, 4, 1 + 1j]]),
    "c": np.complex64([1 + 1j, -2, 1 - 3j]),
    "d": np.array(1.5),
    "j": np.array(2),
    "o": np.array([[-2.0]]),
    "e": np.zeros((0, 3)),
    "g": np.zeros(0, int),
}
DATA = [*ARRAYS, "x.T", "s[::-1, 0]"]
NUMBERS = ["2", "-1", "0.5", "True", "1j", "300", "np.float32(2)", "[1, 0, 2]", "[0.5, 1, 2]"]
PAIRS = [f"[{a}, {b}]" for a, b in ["xx", "vx", "vk", "bb", "uh", "qk", "dd", "ex", "gg", "zs", "tt", "mi", "fj"]]


def _split(table):
    return {name: values.split("; ") for names, values in table.items() for name in names.split()}


# What to try for a parameter, by its name or by `function.name`. Any other required one takes arrays.
VALUES = _split(
    {
        "axis": "None; 0; 1; -1; -2; (); (0,); (1, 0); np.int64(0)",
        "cumulative_sum.axis cumulative_prod.axis unstack.axis": "None; 0; 1; -1",
        "axis1 axis2 axisa axisb axisc source destination start": "0; 1; -1; 2",
        "axes": "None; (0, 1); (1, 0); (-1,); (0, 0); (2, 0, 1); ()",
        "tensordot.axes": "0; 1; 2; (0, 0); ([1], [0]); ([0, 1], [1, 0])",
        "keepdims equal_nan deg returned rowvar bias include_initial endpoint retstep invert sparse": "True; False",
        "return_indices": "True; False",
        "return_index return_inverse return_counts upper hermitian full_matrices compute_uv": "True; False",
        "subok writeable wrap": "True; False",
        "overwrite_input": "False",
        "stable descending copy": "True; False; None",
        "sorted": "True",
        "assume_unique": "False",
        "dtype": "None; float; 'f4'; int; 'u1'; bool; complex",
        "out": "None; OUT",
        "where": "True; False; b; m",
        "initial": "0; 2; -1.5; None",
        "k offset": "0; 1; -1; 5",
        "n": "0; 1; 2; 5; -1",
        "s": "(2, 2); (4, 3); (2,); (-1, 2)",
        "norm": "None; 'ortho'; 'forward'",
        "decimals": "0; 1; -1; -3; 20",
        "ddof correction": "0; 1; 3; 0.5",
        "mean": "0.5; v",
        "order": "'C'; 'F'; 'A'; 'K'; 'f'; None",
        "sort.order argsort.order partition.order argpartition.order": "None",
        "kind": "None; 'stable'; 'mergesort'",
        "isin.kind": "None; 'sort'; 'table'",
        "partition.kind argpartition.kind": "'introselect'",
        "casting": "'no'; 'safe'; 'same_kind'; 'unsafe'",
        "mode": "'raise'; 'wrap'; 'clip'",
        "convolve.mode correlate.mode": "'full'; 'same'; 'valid'",
        "discont": "None; 2; 4.5; d",
        "unwrap.period": "2; 5; 2.5",
        "digitize.right increasing": "True; False",
        "N polyder.m polyint.m": "0; 1; 2; 5",
        "polyint.k": "None; 2; v",
        "qr.mode": "'reduced'; 'complete'; 'r'; 'raw'",
        "pad.mode": "'edge'; 'reflect'; 'symmetric'; 'wrap'; 'maximum'; 'minimum'; 'mean'; 'median'; 'linear_ramp'",
        "pad_width": "0; 1; (1, 4); ((1, 0), (0, 2)); [[1], [2]]; -1",
        "rtol atol tol rcond": "0; 0.3; None; -1; v",
        "shape window_shape": "3; -1; (); (3, 3); (2, 1); (3, -1); (1, 2, 3); 0",
        "reps shift repeats": "0; 2; -1; (1, 2); (); [2]; k; j",
        "indices ind obj": "0; -1; 3; [0, 0]; []; k; j; b; g; k[None]; u[1:]; True; slice(1, None)",
        "indices_or_sections": "1; 2; 3; [1]; [2, 1]; [-1, 9]; []; k; j",
        "q": "0; 1; 0.3; 0.5; [0.25, 0.75]; [[0.5]]; []; 50; True",
        "method": "'linear'; 'lower'; 'higher'; 'midpoint'; 'nearest'; 'hazen'",
        "kth": "0; -1; [0, 1]",
        "weights fweights aweights": "None; v; k; b; s; k - 1; c",
        "minlength num": "0; 1; 5",
        "prepend append": "0; 0.5; v; x; b; True",
        "a_min a_max min max": "None; 0; 1.5; -1; 300; v; k; True; np.nan",
        "nan posinf neginf fill_value default dx": "2; -0.5; True; v; None",
        "val vals values put.v": "2; -0.5; v; k; b; g; [7, 8]",
        "mask condition": "b; m; k; v; [1, 0]; True; g",
        "to_end to_begin": "None; 2; 0.5; v; k",
        "base": "2; 0.5; v",
        "new_shape": "0; 7; (2, 4); ()",
        "count": "None; 3; -3; 99",
        "bitorder": "'big'; 'little'",
        "choose.a": "k; j; b; i; m; g; 1",
        "tensorinv.ind": "1; 2",
        "trim": "'f'; 'b'; 'FB'",
        "side": "'left'; 'right'",
        "sorter interpolation newshape": "None",
        "indexing": "'xy'; 'ij'",
        "edge_order": "1; 2",
        "ord cond.p": "None; 0; 1; -1; 2; -2; 3; 0.5; np.inf; -np.inf; 'fro'; 'nuc'",
        "UPLO": "'L'; 'U'; 'u'",
        "device": "None; 'cpu'",
        "optimize": "False; True",
        "cov.y corrcoef.y trapezoid.x": "None; v; x; k; s",
        "arrays tup choicelist choices": "; ".join(
            [*PAIRS, "[v, 2]", "[u, 300]", "[f, 0.1]", "[v]", "x", "[[v, d], [k, j]]"]
        ),
        "condlist": "[b, ~b]; [m, b]; [k, k]; [True, False]",
        "linspace.start linspace.stop": "0; 2.5; v; k; j; u; c; b; f; d",
        "logspace.start logspace.stop geomspace.start geomspace.stop": "1; 2.5; v; k + 1; j; c; d",
    }
)
# Those whose signatures say too little. `@` stands for each array in turn.
SPELLED = _split(
    {
        "atleast_1d atleast_2d atleast_3d broadcast_arrays": "@; @, v; @, 2; @, 0.1",
        "interp": "@, [-1, 0.5, 2], v; v, np.sort(k), @; @, v, c, period=2; @, np.sort(u), k, 7, d; 0.5, np.sort(f), @",
        "insert": "@, 0, 2; @, [0, 0], 0.5; @, -1, v; @, 1, k, 0; @, [1], v, -1; @, k, v; v, @, 7; s, 1, @, 1; @, b, 1",
        "lexsort": "@; (@, k); (b, @); (@, @), 0",
        "polyfit": "@, v, 1; v, @, 1; v, k, 1, w=@; v, @, 0, cov=True; v, @, 1, 0.9; k, @, 2, cov='unscaled'",
        "ravel_multi_index": "@, (3, 3, 3), 'wrap'; (@, k), (300, 3), 'clip', 'F'; (@, 1), (300, 2)",
        "unravel_index": "@, 300; @, (20, 3, 5); @, (2, 150), 'F'",
        "ix_": "@; @, k; b, @; @, [0, 1]",
        "meshgrid": "@; @, v; @, k, 2; @, k, sparse=True; @, k, indexing='ij'; @, k, copy=False",
        "gradient": "@; @, 2; @, v; @, 0.5, 2; @, u, axis=0; @, axis=-1; @, axis=(0,); @, edge_order=2; @, axis=()",
        "where": "@; @, v, k; b, @, 2; b, 0.1, @; b, @, u; b, @, 300; @, 1, 2; @, 0.1, True; b, @, 1j",
        "einsum": "'...', @; 'ii', @; 'ii->i', @; 'ij->', @; 'i,i', @, @; 'i->', @; 'ij,j', @, k; '...i,i', @, b; "
        "'ij,jk', @, @, dtype=float; @, [0, 1], [1, 0]; 'i,i', @, v, dtype=int; 'i,->i', @, 0.1; 'Ba', @",
        "pad": "@, 1, constant_values=2.5; @, 1, constant_values=(1, -1); @, 2, 'linear_ramp', end_values=5; "
        "@, 2, 'maximum', stat_length=1; @, 1, 'mean', stat_length=9; @, 2, 'reflect', reflect_type='odd'",
        "clip": "@, 0, 1; @, 0, 1, dtype=float; @, 1, 0; @, -1, 300; @, None, None; @, 0.5, None; @, None, True",
    }
)
# What tiops does not compute, or NumPy leaves open.
UNCOMPARED = {"empty_like", *(name for name, route in functions.ROUTES.items() if not route.needs_values)}
MOST = 250  # calls with only the required arguments


def dispatched():
    """Return by name the functions that run as tiops ops."""
    modules = {"np": np, "np.linalg": np.linalg, "np.fft": np.fft, "np.lib.stride_tricks": np.lib.stride_tricks}
    modules["sp"] = scipy.special._ufuncs
    found = {f"{prefix}.{name}": item for prefix, module in modules.items() for name, item in vars(module).items()}
    unique = {name: item for name, item in found.items() if getattr(item, "__name__", "") == name.rpartition(".")[2]}
    return {
        name: item
        for name, item in sorted(unique.items())
        if (isinstance(item, np.ufunc) and ufuncs._find(item))
        or (type(item) is type(np.sum) and functions.target_of(item).callee and item.__name__ not in UNCOMPARED)
    }


def _ufunc_calls(name, ufunc, rng):
    if ufunc.nin == 1:
        operands = DATA
    elif ufunc.nin == 3:
        operands = [", ".join(rng.choices(["v", "k", "u", "b", "f", "w", "2", "0.5"], k=3)) for _ in range(100)]
    else:
        vectors = [key for key, array in ARRAYS.items() if array.shape == (3,)]
        operands = [*map(", ".join, itertools.product(vectors, repeat=2)), "n, n.T", "i, i.T", "x, d", "e, v", "s, z"]
        operands += [text for a in vectors for b in NUMBERS for text in (f"{a}, {b}", f"{b}, {a}")]
    yield from (f"{name}({text})" for text in operands)
    for more in ["OUT", "out=OUT, where=b", "dtype=float", "dtype='f4'", "dtype=int", "dtype=int, casting='unsafe'"]:
        if ufunc.nout == 1 or "OUT" not in more:
            safe = [text for text in operands if "where" not in more or not re.search("300|-1", text)]  # NumPy crashes
            yield from (f"{name}({text}, {more})" for text in rng.sample(safe, 12))
    if ufunc.nin == 2 and ufunc.nout == 1 and not ufunc.signature:
        options = ["", ", -1", ", None", ", (0, 1), keepdims=True", ", dtype=float", ", initial=1", ", initial=None"]
        yield from (f"{name}.reduce({a}{more})" for a in DATA for more in ["", *rng.sample(options, 2)])
        yield from (f"{name}.accumulate({a}{rng.choice(options[:2] + options[4:5])})" for a in DATA)
        yield from (f"{name}.reduceat({a}, {rng.choice(['[0]', '[0, 2, 1]', 'k, -1'])})" for a in DATA)
        yield from (f"{name}.outer({text})" for text in rng.sample(operands, 12))
        yield from (f"{name}.at({a}, [0, 0], {b})" for a in "vkub" for b in ["2", "0.5", "h[:2]"])


def _function_calls(name, function, rng):
    short = function.__name__
    for template in SPELLED.get(short, ()):
        yield from (f"{name}({template.replace('@', a)})" for a in DATA)
    if short in SPELLED and short not in ("pad", "clip"):
        return
    parameters = [p for p in functions.target_of(function).signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    required = [p for p in parameters if p.default is p.empty]

    def values(parameter):
        """A parameter that a new NumPy adds is a KeyError here, until it is swept too."""
        arrays = DATA if len(required) == 1 else DATA + NUMBERS
        found = VALUES.get(f"{short}.{parameter.name}") or VALUES.get(parameter.name)
        return found or (arrays if parameter in required else VALUES[parameter.name])

    bases = list(itertools.product(*map(values, required)))
    yield from (f"{name}({', '.join(base)})" for base in rng.sample(bases, min(len(bases), MOST)))
    optional = parameters[len(required) :]
    for parameter in optional:
        for value in values(parameter):
            for base in rng.sample(bases, min(len(bases), len(DATA))):
                given = {parameter: value}
                if rng.random() < 0.3:
                    other = rng.choice(optional)
                    given.setdefault(other, rng.choice(values(other)))
                yield f"{name}({', '.join([*base, *_spelled(optional, given, rng)])})"


def _spelled(optional, given, rng):
    """Return arguments by name, or as often by position, with NumPy's defaults in the gaps."""
    before = optional[: max(map(optional.index, given)) + 1]
    kinds = {parameter.kind for parameter in before}
    if inspect.Parameter.POSITIONAL_ONLY in kinds or (
        inspect.Parameter.KEYWORD_ONLY not in kinds and rng.random() < 0.5
    ):
        return [given.get(p) or repr(p.default).replace("<no value>", "np._NoValue") for p in before]
    return [f"{parameter.name}={value}" for parameter, value in given.items()]


def calls(name, function):
    make = _ufunc_calls if isinstance(function, np.ufunc) else _function_calls
    texts = dict.fromkeys(make(name, function, random.Random(name)))
    if name.startswith("sp."):  # some take no parameter as large as q's, and with `where` SciPy corrupts the heap
        texts = [text for text in texts if not re.search(r"\bq\b|where", text)]
        texts = texts[:: 1 + len(texts) // 40 * (function.nin > 1)]  # each pair of dtypes is a long kernel
    return [text for text in texts if ARRAYS.keys() & compile(text, "", "eval").co_names]
