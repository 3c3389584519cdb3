"""Integer additions, whose instructions are nearly all the schedule's: dense, packed and broadcast."""

import numpy as np

import tiops
from apple.case import Case, elementwise

CASES = [
    elementwise("add", "int32", 24),
    elementwise("add", "int16", 15),
    Case("add_row", "int32", tiops.add, lambda: [np.ones((32, 512), np.int32), np.ones(512, np.int32)], 40),
]
