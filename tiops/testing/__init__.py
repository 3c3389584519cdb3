"""Checks of values and gradients, for tiops's own ops and for yours."""

from tiops.testing._gradients import check_grad
from tiops.testing._ulp import ulp_error
from tiops.testing._values import check_output

__all__ = ["check_grad", "check_output", "ulp_error"]
