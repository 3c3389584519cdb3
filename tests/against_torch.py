"""Holds a call of `nn.functional` to PyTorch's, which computes it in float64."""

import numpy as np
import torch

import tiops
from tiops import _dtypes, _trees

# Of a result's largest element.
TOLERANCES = {"float64": 1e-13, "float32": 2e-6, "float16": 1e-3, "bfloat16": 8e-3}


def normal(*shapes, dtype=tiops.float32, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def layer(name, shape, *arguments, dtype=tiops.float32):
    """Return a call and an input for `check`."""
    return lambda module, x: getattr(module, name)(x, *arguments), *normal(shape, dtype=dtype)


def is_float(array):
    return _dtypes.kind(array.dtype) == "f"


def assert_near(found, expected, slack=1):
    found, expected = found.numpy(), expected.detach().numpy()
    assert found.shape == expected.shape
    if not is_float(found):
        return np.testing.assert_array_equal(found, expected, strict=True)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    tolerance = TOLERANCES[found.dtype.name] * slack * scale + 1e-12 * (scale < 1e-9)  # PyTorch's 0 may be noise
    np.testing.assert_allclose(found.astype(np.float64), expected, rtol=0, atol=tolerance)


def check(call, *arrays, order=1, slack=1, transform=lambda function: function, fixed=()):
    """`call` takes either library's `nn.functional`, and tensors. Up to some order, each float gets a gradient,
    but for those at the `fixed` places.
    """
    floats = [at for at, x in enumerate(arrays) if is_float(x) and at not in fixed]
    ours = [tiops.to_tensor(x) for x in arrays]
    theirs = [torch.tensor(x.astype(np.float64) if is_float(x) else x) for x in arrays]
    for at in floats:
        theirs[at].requires_grad_()

    def pulled_back(function, weights):
        def total(*inputs):
            return sum((out * weights[at]).sum() for at, out in enumerate(function(*inputs)) if at in weights)

        return tiops.grad(total, argnums=tuple(floats))

    def results(*inputs):
        return _trees.flatten(call(tiops.nn.functional, *inputs))[0]

    function, expected = results, _trees.flatten(call(torch.nn.functional, *theirs))[0]
    for level in range(order + 1):
        found = transform(function)(*ours)
        for one, right in zip(found, expected, strict=True):
            assert not is_float(one) or one.dtype == arrays[floats[0]].dtype
            assert_near(one, right, slack * (1 + level))
        if level < order:
            drawn = {at: normal(x.shape, dtype=x.dtype, seed=at + 9)[0] for at, x in enumerate(found) if is_float(x)}
            function = pulled_back(function, {at: tiops.to_tensor(x) for at, x in drawn.items()})
            total = sum((expected[at] * torch.tensor(x.astype(np.float64))).sum() for at, x in drawn.items())
            inputs = [theirs[at] for at in floats]
            total = total + sum(x.flatten()[:0].sum() for x in inputs)  # so that a constant has gradients too
            expected = torch.autograd.grad(total, inputs, create_graph=True)
