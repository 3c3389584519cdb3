"""The generator's continuous distributions. Gradients reach the parameters along the arithmetic on standard draws."""

import math
from typing import Any

import numpy as np

from tiops._composite.random.gammas import Gamma
from tiops._composite.random.parameters import (
    NOT_NEGATIVE,
    POSITIVE,
    REAL,
    Draws,
    Parameter,
    Rule,
    Sampler,
    Size,
    float_dtype,
    size_for,
    written,
)
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.draw import Draw
from tiops._dtypes import DTypeLike, float64
from tiops._ops.elementwise.checks import checked
from tiops._ops.elementwise.clipping import maximum
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.division import fmod
from tiops._ops.elementwise.powers import sqrt
from tiops._ops.elementwise.rounding import round
from tiops._ops.elementwise.rules import differentiated_as
from tiops._ops.random import standard
from tiops._ops.random.sampling import RAND, RANDN
from tiops._ops.random.standard import EXPONENTIAL, NORMAL, portable_exp, portable_expm1
from tiops._tensor.tensor import Tensor, TensorLike

_FEWEST_DEGREES = 1e-305
_RANGE = (
    Rule("high - low range exceeds valid bounds", lambda low, high: ~(abs(high - low) < math.inf), OverflowError),
    Rule("high - low < 0", lambda low, high: np.signbit(high - low)),
)
_TRIANGLE = (
    Rule("left > mode", lambda left, mode, right: left > mode),
    Rule("mode > right", lambda left, mode, right: mode > right),
    Rule("left == right", lambda left, mode, right: left == right),
)

_needs_a_degree = differentiated_as(
    "noncentrality",
    nonc=lambda g, df: checked(
        "grad", "a draw has no gradient in nonc where its degrees of freedom are <= 1", df > 1, g
    ),
    df=None,
)


def _is(parameter: Parameter, number: float) -> bool:
    return not isinstance(parameter, Tensor) and parameter == number


def _scaled(x: Tensor, scale: Parameter) -> Tensor:
    return x if _is(scale, 1) else x * scale


def _moved(x: Tensor, loc: Parameter, scale: Parameter) -> Tensor:
    """Only a product can be -0.0, which adding 0.0 would change."""
    return x if _is(loc, 0) and _is(scale, 1) else _scaled(x, scale) + loc


def _divisor(df: Parameter) -> Parameter:
    """Keep degrees of freedom from the subnormals. A ratio's draws are all 0 or infinite long before, and there NaN."""
    return maximum(df, _FEWEST_DEGREES) if isinstance(df, Tensor) else max(df, _FEWEST_DEGREES)


def _noncentral(draw: Draws, df: Parameter, nonc: Parameter) -> tuple[Gamma, Tensor]:
    """Return a gamma number and some squares. Twice the first, plus the second, is a noncentral chi-square number.

    With over one degree of freedom, one normal number takes all of the shift. Otherwise it is a mixture over a Poisson
    count. If that count's first event comes in time, it adds two degrees, which take what is left of the shift.
    """
    if not isinstance(df, Tensor) and df > 1:
        central, shifted = Gamma.drawn(draw, (df - 1) * 0.5), draw(NORMAL) + sqrt(draw.tensor(nonc))
        draw.skip(2)
        return central, shifted * shifted
    df, nonc = draw.tensor(df), draw.tensor(nonc)
    few = df <= 1
    central, z = Gamma.drawn(draw, where(few, df, df - 1) * 0.5), draw(NORMAL)
    left = _needs_a_degree(nonc, nonc, df) - where(few, draw(EXPONENTIAL) * 2, 0.0)
    shifted, other = z + sqrt(abs(left)), where(few, draw(NORMAL), 0.0)
    return central, where(left < 0, 0.0, shifted * shifted + other * other)


class Continuous(Sampler):
    def _located(self, op: str, kind: Draw, loc: TensorLike, scale: TensorLike, size: Size) -> Tensor:
        draw, loc, scale = self._start(op, size, loc=(loc, REAL), scale=(scale, NOT_NEGATIVE))
        return _moved(draw(kind), loc, scale)

    def _filled(self, op: str, kind: Draw, size: Size, dtype: DTypeLike, out: Any) -> Tensor:
        chosen = float_dtype(op, dtype)
        (draw,) = self._start(op, size_for(op, out, size, chosen))
        device = out._layout.device if isinstance(out, Tensor) else draw.device
        return written(out, draw._replace(device=device)(kind, dtype=chosen))

    def random(self, size: Size = None, dtype: DTypeLike = np.float64, out: Any = None) -> Tensor:
        """Draw evenly from [0, 1)."""
        return self._filled("random", RAND, size, dtype, out)

    def uniform(self, low: TensorLike = 0.0, high: TensorLike = 1.0, size: Size = None) -> Tensor:
        """Draw `low + (high - low) * random()`, which may round to `high`."""
        draw, low, high = self._start("uniform", size, *_RANGE, low=(low, REAL), high=(high, REAL))
        return _moved(draw(RAND), low, high - low)

    def triangular(self, left: TensorLike, mode: TensorLike, right: TensorLike, size: Size = None) -> Tensor:
        """Draw from the density that rises in a line from `left` to `mode`, and falls in one to `right`."""
        corners = {"left": (left, REAL), "mode": (mode, REAL), "right": (right, REAL)}
        draw, start, apex, end = self._start("triangular", size, *_TRIANGLE, **corners)
        # A point in the triangle lies on the way from the apex to a point of the base.
        return (draw(RAND) * (end - start) + (start - apex)) * sqrt(draw(RAND)) + apex  # type: ignore[no-any-return]

    def standard_normal(self, size: Size = None, dtype: DTypeLike = np.float64, out: Any = None) -> Tensor:
        """Draw normal numbers of mean 0 and deviation 1."""
        kind = NORMAL if float_dtype("standard_normal", dtype) is float64 else RANDN
        return self._filled("standard_normal", kind, size, dtype, out)

    def normal(self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: Size = None) -> Tensor:
        """Draw `loc + scale * standard_normal()`."""
        return self._located("normal", NORMAL, loc, scale, size)

    def lognormal(self, mean: TensorLike = 0.0, sigma: TensorLike = 1.0, size: Size = None) -> Tensor:
        """Draw `exp(normal(mean, sigma))`."""
        draw, mean, sigma = self._start("lognormal", size, mean=(mean, REAL), sigma=(sigma, NOT_NEGATIVE))
        return portable_exp(_moved(draw(NORMAL), mean, sigma))

    def laplace(self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: Size = None) -> Tensor:
        """Draw from the density `exp(-|x|) / 2`, scaled and moved."""
        return self._located("laplace", standard.LAPLACE, loc, scale, size)

    def logistic(self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: Size = None) -> Tensor:
        """Draw from the distribution function `1 / (1 + exp(-x))`, scaled and moved."""
        return self._located("logistic", standard.LOGISTIC, loc, scale, size)

    def gumbel(self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: Size = None) -> Tensor:
        """Draw from the distribution function `exp(-exp(-x))`, scaled and moved."""
        return self._located("gumbel", standard.GUMBEL, loc, scale, size)

    def standard_cauchy(self, size: Size = None) -> Tensor:
        """Draw from the density `1 / (pi (1 + x**2))`."""
        return self._located("standard_cauchy", standard.CAUCHY, 0.0, 1.0, size)

    def standard_exponential(
        self, size: Size = None, dtype: DTypeLike = np.float64, method: str = "zig", out: Any = None
    ) -> Tensor:
        """Draw from the density `exp(-x)`. Every `method` is inversion."""
        return self._filled("standard_exponential", EXPONENTIAL, size, dtype, out)

    def exponential(self, scale: TensorLike = 1.0, size: Size = None) -> Tensor:
        """Draw `scale * standard_exponential()`."""
        draw, scale = self._start("exponential", size, scale=(scale, NOT_NEGATIVE))
        return _scaled(draw(EXPONENTIAL), scale)

    def rayleigh(self, scale: TensorLike = 1.0, size: Size = None) -> Tensor:
        """Draw the length of two normal numbers of deviation `scale`."""
        draw, spread = self._start("rayleigh", size, scale=(scale, NOT_NEGATIVE))
        return sqrt(draw(EXPONENTIAL)) * (spread * math.sqrt(2))  # type: ignore[no-any-return]

    def weibull(self, a: TensorLike, size: Size = None) -> Tensor:
        """Draw `standard_exponential() ** (1 / a)`, or 0 where `a` is."""
        draw, shape = self._start("weibull", size, a=(a, NOT_NEGATIVE))
        x = portable_exp(draw(standard.GUMBEL) / -shape)
        return where(shape == 0, 0.0, x) if isinstance(shape, Tensor) or shape == 0 else x

    def pareto(self, a: TensorLike, size: Size = None) -> Tensor:
        """Draw from the Lomax density `a / (1 + x) ** (a + 1)`."""
        draw, a = self._start("pareto", size, a=(a, POSITIVE))
        return portable_expm1(draw(EXPONENTIAL) / a)

    def power(self, a: TensorLike, size: Size = None) -> Tensor:
        """Draw from the density `a * x ** (a - 1)` on [0, 1]."""
        draw, shape = self._start("power", size, a=(a, POSITIVE))
        return portable_exp(draw(EXPONENTIAL) / -shape)

    def standard_gamma(
        self, shape: TensorLike, size: Size = None, dtype: DTypeLike = np.float64, out: Any = None
    ) -> Tensor:
        """Draw from the density `x ** (shape - 1) * exp(-x) / gamma(shape)`. A float32 is the float64, rounded."""
        chosen = float_dtype("standard_gamma", dtype)
        size = size_for("standard_gamma", out, size, chosen)
        draw, shape = self._start("standard_gamma", size, shape=(shape, NOT_NEGATIVE))
        return written(out, Gamma.drawn(draw, shape).value().astype(chosen, copy=False))

    def gamma(self, shape: TensorLike, scale: TensorLike = 1.0, size: Size = None) -> Tensor:
        """Draw `scale * standard_gamma(shape)`."""
        draw, shape, scale = self._start("gamma", size, shape=(shape, NOT_NEGATIVE), scale=(scale, NOT_NEGATIVE))
        return _scaled(Gamma.drawn(draw, shape).value(), scale)

    def beta(self, a: TensorLike, b: TensorLike, size: Size = None) -> Tensor:
        """Draw from the density on [0, 1] that is in proportion to `x ** (a - 1) * (1 - x) ** (b - 1)`."""
        draw, a, b = self._start("beta", size, a=(a, POSITIVE), b=(b, POSITIVE))
        return Gamma.drawn(draw, a).share(Gamma.drawn(draw, b))

    def chisquare(self, df: TensorLike, size: Size = None) -> Tensor:
        """Draw `gamma(df / 2, 2)`: the sum of `df` squares of normal numbers."""
        draw, degrees = self._start("chisquare", size, df=(df, POSITIVE))
        return Gamma.drawn(draw, degrees * 0.5).value() * 2.0

    def noncentral_chisquare(self, df: TensorLike, nonc: TensorLike, size: Size = None) -> Tensor:
        """As `chisquare`, for normal numbers whose means have squares that sum to `nonc`."""
        draw, df, nonc = self._start("noncentral_chisquare", size, df=(df, POSITIVE), nonc=(nonc, NOT_NEGATIVE))
        central, squares = _noncentral(draw, df, nonc)
        return central.value() * 2.0 + squares

    def f(self, dfnum: TensorLike, dfden: TensorLike, size: Size = None) -> Tensor:
        """Draw `(chisquare(dfnum) / dfnum) / (chisquare(dfden) / dfden)`."""
        draw, *degrees = self._start("f", size, dfnum=(dfnum, POSITIVE), dfden=(dfden, POSITIVE))
        above, below = map(_divisor, degrees)
        ratio = Gamma.drawn(draw, above * 0.5).over(Gamma.drawn(draw, below * 0.5).per(below))
        return ratio / above  # type: ignore[no-any-return]

    def noncentral_f(self, dfnum: TensorLike, dfden: TensorLike, nonc: TensorLike, size: Size = None) -> Tensor:
        """As `f`, with `noncentral_chisquare(dfnum, nonc)` above."""
        given = {"dfnum": (dfnum, POSITIVE), "dfden": (dfden, POSITIVE), "nonc": (nonc, NOT_NEGATIVE)}
        draw, *degrees, nonc = self._start("noncentral_f", size, **given)
        above, below = map(_divisor, degrees)
        (central, squares), divisor = _noncentral(draw, above, nonc), Gamma.drawn(draw, below * 0.5).per(below)
        shifted = where(squares == 0, 0.0, Gamma(squares * 0.5, 0.0).over(divisor))
        return (central.over(divisor) + shifted) / above  # type: ignore[no-any-return]

    def standard_t(self, df: TensorLike, size: Size = None) -> Tensor:
        """Draw `standard_normal() / sqrt(chisquare(df) / df)`."""
        draw, df = self._start("standard_t", size, df=(df, POSITIVE))
        shape = _divisor(df) * 0.5
        z, (base, exponent) = draw(NORMAL), Gamma.drawn(draw, shape)
        return Gamma(z * sqrt(shape / base), exponent * -0.5).value()

    def wald(self, mean: TensorLike, scale: TensorLike, size: Size = None) -> Tensor:
        """Draw inverse Gaussian numbers, whose variance is `mean**3 / scale`."""
        draw, centre, spread = self._start("wald", size, mean=(mean, POSITIVE), scale=(scale, POSITIVE))
        return _scaled(apply(standard.WALD, draw(NORMAL), draw(RAND), spread / centre), centre)

    def vonmises(self, mu: TensorLike, kappa: TensorLike, size: Size = None) -> Tensor:
        """Draw angles in [-pi, pi] from the density that is in proportion to `exp(kappa * cos(x - mu))`."""
        draw, mu, kappa = self._start("vonmises", size, mu=(mu, REAL), kappa=(kappa, NOT_NEGATIVE))
        angle = draw(standard.VONMISES, kappa) + fmod(draw.tensor(mu), math.tau)
        return angle - round(angle.detach() / math.tau) * math.tau
