"""Each function on the samples of PyTorch's own op database: values, gradients, and the calls that it refuses."""

import numpy as np
import pytest
import torch
from against_torch import check
from torch.utils._pytree import tree_flatten, tree_unflatten

import tiops
from tiops.nn import functional

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore")]

# Their results are random.
DRAWS = {"dropout"}


@pytest.fixture(scope="module")
def database():
    from torch.testing._internal.common_methods_invocations import op_db  # which takes seconds

    return op_db


def entries(database, name):
    found = [op for op in database if f"nn.functional.{name}" in (op.name, *(alias.name for alias in op.aliases))]
    return found or pytest.skip("the database has no entry for it")


def as_call(name, sample):
    """Return a function of a library and tensors, the arrays for those, and which of them get no gradient."""
    leaves, structure = tree_flatten(((sample.input, *sample.args), sample.kwargs))
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def call(module, *tensors):
        given = dict(zip(places, tensors, strict=True))
        arguments, options = tree_unflatten([given.get(at, leaf) for at, leaf in enumerate(leaves)], structure)
        return getattr(module, name)(*arguments, **options)

    tensors = [leaves[at] for at in places]
    return (
        call,
        [np.array(x.detach().numpy()) for x in tensors],
        [at for at, x in enumerate(tensors) if not x.requires_grad],
    )


NAMES = [name for name in functional.__all__ if hasattr(torch.nn.functional, name) and name not in DRAWS]


@pytest.mark.parametrize("name", NAMES)
def test_samples(name, database):
    for op in entries(database, name):
        torch.manual_seed(0)
        for sample in op.sample_inputs(
            "cpu", torch.float32 if torch.float32 in op.dtypes else torch.int64, op.supports_autograd
        ):
            call, arrays, fixed = as_call(name, sample)
            try:
                check(call, *arrays, order=int(op.supports_autograd), slack=4, fixed=fixed)
            except Exception as error:
                raise AssertionError(f"on {sample.summary()}") from error


@pytest.mark.parametrize("name", NAMES)
def test_errors(name, database):
    for op in entries(database, name):
        for refused in op.error_inputs("cpu") if op.error_inputs_func else ():
            call, arrays, _ = as_call(name, refused.sample_input)
            with pytest.raises((ValueError, TypeError, IndexError)):  # noqa: PT012
                np.asarray(call(functional, *map(tiops.to_tensor, arrays)))
                pytest.fail(f"PyTorch says {refused.error_regex!r} of {refused.sample_input.summary()}")
