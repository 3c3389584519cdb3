"""Special functions, under SciPy's names."""

from tiops._ops.bessel import *  # noqa: F403
from tiops._ops.error_function import *  # noqa: F403
from tiops._ops.gamma import *  # noqa: F403
from tiops._ops.incomplete import *  # noqa: F403
from tiops._ops.information import *  # noqa: F403
