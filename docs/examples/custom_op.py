"""Add an op that tiops lacks, Lambert's W, with a gradient of its own, and check it against SciPy.

W(x) is the w for which w * exp(w) = x. The op is one kernel, on any device and in any float dtype.
"""

import sys

import numpy as np
from scipy import special

import tiops
from tiops.testing import check_grad, check_output


@tiops.custom_vjp
@tiops.vectorize
def lambertw(x):
    """W(x) for finite x >= 0, by Newton's method on w = x * exp(-w), which cannot overflow."""

    def improve(state):
        w, turns = state
        guess = x * tiops.exp(-w)
        return w - (w - guess) / (1 + guess), turns + 1

    if x < 0:
        return float("nan")
    rough = tiops.log1p(x)
    start = rough * (1 - tiops.log1p(rough) / (2 + rough))  # within 2%, and each turn doubles the digits
    return tiops.while_loop(lambda state: state[1] < 5, improve, (start, 0))[0]


def forward(x):
    w = lambertw(x)
    return w, w


def backward(w, g):
    """A loop has no gradient, and needs none: differentiating w * exp(w) = x gives the slope from the result."""
    return (g * tiops.exp(-w) / (1 + w),)


lambertw.defvjp(forward, backward)


def main():
    """The checks raise if they fail."""
    x = np.geomspace(1e-30, 1e30, 2000, dtype="float32")
    ulps = check_output(lambertw, lambda x: special.lambertw(x).real, [x], max_ulp=3)
    slopes = check_grad(lambertw, [np.linspace(0.1, 20, 9, dtype="float32")], order=2)

    print(f"Lambert's W on '{tiops.get_device()}'")
    print(f"  float32 from 1e-30 to 1e30: within {ulps:.2f} ULP of SciPy")
    print(f"  first and second derivatives: within {slopes:.1e} of finite differences")
    return 0


if __name__ == "__main__":
    sys.exit(main())
