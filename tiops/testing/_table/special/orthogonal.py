"""The orthogonal polynomials, at a degree for each of their two kernels."""

from typing import Any

import numpy as np

from tiops import special
from tiops._dtypes import DType, bfloat16, float32, float64
from tiops.testing._row import Range, Row, scipy_special

_UNIT: Range = (-1.0, 1.0)
# By SciPy's name: the function in mpmath, the usual x, and the parameters.
FAMILIES: dict[str, tuple[Any, Range, tuple[float, ...]]] = {
    "legendre": (lambda mp, n, x: mp.legendre(n, x), _UNIT, ()),
    "chebyt": (lambda mp, n, x: mp.chebyt(n, x), _UNIT, ()),
    "chebyu": (lambda mp, n, x: mp.chebyu(n, x), _UNIT, ()),
    "gegenbauer": (lambda mp, n, a, x: mp.gegenbauer(n, a, x), _UNIT, (1.75,)),
    "jacobi": (lambda mp, n, a, b, x: mp.jacobi(n, a, b, x), _UNIT, (-0.25, 2.5)),
    "hermite": (lambda mp, n, x: mp.hermite(n, x), (-4.0, 4.0), ()),
    "hermitenorm": (lambda mp, n, x: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n, (-4.0, 4.0), ()),
    "laguerre": (lambda mp, n, x: mp.laguerre(n, 0, x), (0.0, 16.0), ()),
    "genlaguerre": (lambda mp, n, a, x: mp.laguerre(n, a, x), (0.0, 16.0), (1.75,)),
}


def _row(family: str, n: int, label: str) -> Row:
    (exact, span, parameters), name = FAMILIES[family], f"eval_{family}"

    def reference(x: Any, degree: int = n) -> Any:
        return getattr(scipy_special(), name)(degree, *parameters, x)

    def envelope(x: Any) -> Any:
        """The largest size of the polynomial within about an oscillation of x."""
        reach = 2 / n if span is _UNIT else 2 * np.sqrt((np.abs(x) if span[0] == 0 else 1) / n)
        if span is _UNIT:
            points = [np.cos(np.arccos(np.clip(x, -1, 1)) + shift * reach) for shift in (-1, -0.5, 0.5, 1)]
        else:
            points = [x + shift * reach for shift in (-1, -0.5, 0.5, 1)]
        return np.max([np.abs(reference(point)) for point in points], axis=0)

    def ends(rng: np.random.Generator, dtype: DType, count: int) -> list[Any]:
        return [rng.choice(span, count) + rng.normal(size=count) * 2.0 ** rng.uniform(-20, 2, count)]

    return Row(
        f"special.{name}{label}",
        reference,
        (span,),
        ulps=3 * n,
        exact=lambda mp, x: exact(mp, n, *parameters, x) if abs(x) > 1e-20 else None,
        reference_ulps=n * n,
        hard=ends,
        applies=lambda x: (np.abs(x) < 1e6) & (x != 0),
        floor=envelope,
        flushes=True,
        call=lambda x: getattr(special, name)(n, *parameters, x),
        only=(bfloat16, float32, float64) if "hermite" in family else (),  # they overflow float16
        quick=False,
    )


ROWS = [_row(family, n, label) for family in FAMILIES for n, label in ((10, ""), (43, ":high"))]
