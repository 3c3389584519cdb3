"""tensordot, einsum and their kin against NumPy. The inputs are whole numbers, so results must be equal."""

import numpy as np
import pytest
from helpers import assert_same, case
from ops.linalg.test_matmul import assert_equal, scrambled, whole_numbers

import tiops
from tiops import to_tensor
from tiops.testing import check_grad

CASES = [
    ("dot", [(), (2, 3)], {}),
    ("dot", [(3,), (3,)], {}),
    ("dot", [(2, 3), (3,)], {}),
    ("dot", [(2, 2, 3), (4, 3, 2)], {}),
    ("dot", [(2, 0), (0, 3)], {}),
    ("inner", [(2, 2, 3), (4, 3)], {}),
    ("inner", [(3,), ()], {}),
    ("vdot", [(2, 3), (6,)], {}),
    ("vecdot", [(2, 1, 3), (4, 3)], {}),
    ("vecdot", [(3, 2), (3,)], {"axis": 0}),
    ("tensordot", [(2, 3, 4), (3, 4, 2)], {}),
    ("tensordot", [(2,), (3, 1)], {"axes": 0}),
    ("tensordot", [(2, 3, 4), (4, 5, 2)], {"axes": ([-1, 0], [0, 2])}),
    ("tensordot", [(2, 3), (4, 2)], {"axes": (0, 1)}),
    ("outer", [(2, 2), (3,)], {}),
    ("kron", [(2, 3), (2, 1, 2)], {}),
    ("kron", [(2, 0), (3,)], {}),
    ("kron", [(), (3,)], {}),
    ("trace", [(3, 2, 4)], {"offset": 1, "axis2": -1}),
    ("cross", [(2, 1, 3), (4, 3)], {}),
    ("cross", [(3, 2), (2, 3)], {"axisa": 0, "axisc": 0}),
]
SOME = [case(dtype, quick=dtype == "f4") for dtype in map(np.dtype, ["f4", "?", "i1", "u8", "c8"])]


@pytest.mark.parametrize("dtype", SOME)
@pytest.mark.filterwarnings("ignore:numpy.dot received arrays")  # NumPy 2.6 deprecates a right side with three axes
def test_products(dtype):
    rng = np.random.default_rng(0)
    for name, shapes, options in CASES:
        if (name, dtype) != ("cross", bool):
            arrays = [whole_numbers(rng, shape, dtype) for shape in shapes]
            result = getattr(tiops, name)(*(scrambled(rng, array) for array in arrays), **options)
            assert_equal(result, np.asarray(getattr(np, name)(*arrays, **options)))


def test_a_python_number_keeps_the_tensors_dtype():
    assert_same(to_tensor(np.int8([1, 2])).dot(3), np.int8([3, 6]))


def test_short_floats_do_not_overflow_between_steps():
    big = np.float16([300, 300, 301])
    assert_same(tiops.cross(big, np.float16([300, 300, 300])), np.float16([-300, 300, 0]))
    assert_same(tiops.einsum("i,i,j->j", big[:2], big[:2], np.float16([2**-10])), np.float16([180_000 / 1024]))


def random_einsum(rng):
    """Return subscripts and shapes, with repeats, ellipses and axes that broadcast."""
    sizes = dict(zip("abcAB", rng.choice([0, 1, 2, 3, 4], 5, p=[0.03, 0.17, 0.3, 0.3, 0.2]), strict=True))
    terms, shapes, dots = [], [], rng.random() < 0.4
    for _ in range(rng.integers(1, 5)):
        own = {letter: 1 if rng.random() < 0.1 else size for letter, size in sizes.items()}
        letters = rng.choice(list(sizes), rng.integers(4)).tolist()
        shape = [own[letter] for letter in letters]
        if dots and rng.random() < 0.7:
            at = rng.integers(len(letters) + 1)
            letters.insert(at, "...")
            shape[at:at] = [(), (3,), (2, 1), (2, 3)][rng.integers(4)]
        terms.append("".join(letters))
        shapes.append(shape)
    used = [letter for letter in sizes if letter in "".join(terms) and rng.random() < 0.5]
    output = "".join(rng.permutation(used + ["..."] * dots).tolist())
    return ",".join(terms) + (f" -> {output}" if rng.random() < 0.6 else ""), shapes


@pytest.mark.parametrize("dtype", SOME)
def test_random_einsums(dtype):
    rng = np.random.default_rng(1)
    for _ in range(150):
        subscripts, shapes = random_einsum(rng)
        arrays = [whole_numbers(rng, shape, dtype) for shape in shapes]
        assert_equal(tiops.einsum(subscripts, *map(to_tensor, arrays)), np.asarray(np.einsum(subscripts, *arrays)))


def test_einsum_with_lists_and_a_dtype():
    x = np.arange(12, dtype="f4").reshape(2, 2, 3)
    for arguments in [(x, [27, 0, 1]), (x, [0, 0, ...]), (x, [..., 5], x[0], [1, 5], [1, ...])]:
        assert_equal(tiops.einsum(*arguments), np.einsum(*arguments))
    assert_same(tiops.einsum("i,i", np.int8([100]), np.int8([100]), dtype="f4"), np.float32(10_000))


@pytest.mark.cpu_only
def test_einsum_avoids_an_outer_product():
    """From left to right, the first product would have 2**40 elements."""
    v = np.ones(2**20)
    assert tiops.einsum("i,j,i,j", v, v, v, v).item() == 2**40


@pytest.mark.full
@pytest.mark.cpu_only
def test_einsum_gradients():
    rng = np.random.default_rng(2)
    arrays = [rng.normal(size=shape) + 1j * rng.normal(size=shape) for shape in [(2, 2, 3), (1, 2), (3, 2)]]
    assert check_grad(lambda *xs: tiops.einsum("iij,jk,j...->k...", *xs), arrays, order=2) < 1e-6


X = np.ones((2, 3), "f4")


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("dot", (X, X), "differ in size"),
        ("inner", (X, X.T), "differ in size"),
        ("vdot", (X, X[0]), "number of elements"),
        ("vecdot", (X, X[:, :1]), "differ in size, 3 and 1"),
        ("vecdot", (X, np.ones((4, 3))), "do not broadcast"),
        ("tensordot", (X, X, 3), "over 3 axes"),
        ("tensordot", (X, X, ([0], [0, 1])), "differ in size"),
        ("tensordot", (X, X, ([0, 0], [0, 1])), "twice"),
        ("trace", (X[0],), "out of range"),
        ("cross", (X.T, X.T), "size 3"),
        ("einsum", ("ij",), "at least one operand"),
        ("einsum", ("ij,jk", X), "for 2 operands"),
        ("einsum", ("i", X), "do not fit"),
        ("einsum", ("ijk...", X), "do not fit"),
        ("einsum", ("i.j", X), "are letters"),
        ("einsum", ("ii", X), "unequal axes"),
        ("einsum", ("ij,jk", X, X), "sizes 3 and 2 of subscript 'j'"),
        ("einsum", ("ij->k", X), "each once"),
        ("einsum", ("ij->ii", X), "each once"),
        ("einsum", ("i...->i", X), "needs a '...'"),
        ("einsum", (X, [0, 52]), "range"),
    ],
)
def test_errors(name, arguments, message):
    with pytest.raises(ValueError, match=f"^{name}: .*{message}"):
        getattr(tiops, name)(*arguments)
