"""The logarithm's kin."""

import numpy as np

from tiops.testing._row import Row

ROWS = [Row("log1p", np.log1p, ((-0.875, 4.0),), ulps=1.5, exact=lambda mp, x: mp.log1p(x))]
