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
DRAWS = {"dropout", "dropout1d", "dropout2d", "dropout3d"}
# Some samples have a gradient that is all cancellation, as for a row of two, and float32 has no digits of it.
IN_FLOAT64 = {"layer_norm", "group_norm", "instance_norm", "batch_norm", "rms_norm", "normalize", "cosine_similarity"}
# Samples that PyTorch takes, and tiops refuses.
REFUSED = {
    "batch_norm": lambda sample: sample.input.ndim < 2,
    "embedding": lambda sample: sample.kwargs.get("sparse"),
}


@pytest.fixture(scope="module")
def database():
    from torch.testing._internal.common_methods_invocations import op_db  # which takes seconds

    return op_db


def entries(database, name):
    found = [op for op in database if f"nn.functional.{name}" in (op.name, *(alias.name for alias in op.aliases))]
    found = [op for op in found if op.variant_test_name != "complex"]
    return found or pytest.skip("the database has no entry for it")


def as_call(name, sample):
    """Return a function of a library and tensors, the arrays for those, and which of them get no gradient."""
    positional = (sample.input, *sample.args)[:: -1 if name == "embedding" else 1]  # the database puts its weight first
    leaves, structure = tree_flatten((positional, sample.kwargs))
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def call(module, *tensors):
        given = dict(zip(places, tensors, strict=True))
        arguments, options = tree_unflatten([given.get(at, leaf) for at, leaf in enumerate(leaves)], structure)
        if module is functional and "dtype" in options:
            options["dtype"] = str(options["dtype"]).removeprefix("torch.")
        return getattr(module, name)(*arguments, **options)

    tensors = [leaves[at].to(sample.kwargs.get("dtype", leaves[at].dtype)) for at in places]
    return (
        call,
        [np.array(x.detach().numpy()) for x in tensors],
        [at for at, x in enumerate(tensors) if not x.requires_grad],
    )


NAMES = [name for name in functional.__all__ if hasattr(torch.nn.functional, name) and name not in DRAWS]
NAMES.remove("scaled_dot_product_attention")  # some of its samples draw; test_attention.py takes the others


@pytest.mark.parametrize("name", NAMES)
def test_samples(name, database):
    for op in entries(database, name):
        torch.manual_seed(0)
        dtype = torch.float64 if name in IN_FLOAT64 else torch.float32 if torch.float32 in op.dtypes else torch.int64
        order = int(op.supports_autograd and dtype.is_floating_point)
        for sample in op.sample_inputs("cpu", dtype, bool(order)):
            call, arrays, fixed = as_call(name, sample)
            if name in REFUSED and REFUSED[name](sample):
                with pytest.raises(ValueError, match=name):
                    call(functional, *map(tiops.to_tensor, arrays))
            elif not (name == "rrelu" and sample.kwargs.get("training")):  # which is random
                slack = 1e5 if name in IN_FLOAT64 else 4
                try:
                    check(call, *arrays, order=order, slack=slack, fixed=fixed)
                except Exception as error:
                    raise AssertionError(f"on {sample.summary()}") from error


@pytest.mark.parametrize("name", sorted(DRAWS))
def test_draws(name, database):
    """An element is dropped or scaled, as one of PyTorch's is."""
    for op in entries(database, name):
        for sample in op.sample_inputs("cpu", torch.float32):
            call, (x,), _ = as_call(name, sample)
            found, p = call(functional, tiops.to_tensor(x)).numpy(), sample.kwargs.get("p", 0.5)
            if not sample.kwargs.get("training", True) or p in (0, 1):
                np.testing.assert_array_equal(found, call(torch.nn.functional, torch.tensor(x)), strict=True)
            else:
                np.testing.assert_allclose(found, np.where(found == 0, 0, x / (1 - p)), rtol=2e-7, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_errors(name, database):
    for op in entries(database, name):
        for refused in op.error_inputs("cpu") if op.error_inputs_func else ():
            call, arrays, _ = as_call(name, refused.sample_input)
            with pytest.raises((ValueError, TypeError, IndexError)):  # noqa: PT012
                np.asarray(call(functional, *map(tiops.to_tensor, arrays)))
                pytest.fail(f"PyTorch says {refused.error_regex!r} of {refused.sample_input.summary()}")
