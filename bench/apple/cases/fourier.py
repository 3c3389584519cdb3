"""Fourier transforms of one launch, counted for each point. A length takes each kind of stage, or a chirp."""

import numpy as np

import tiops
from apple.case import Case
from tiops._backends.gpu.fft.tile import LANE_BITS, Stages
from tiops._backends.gpu.workgroup import LANES


def _case(name: str, n: int, radices: list[int], dtype: str, budget: float, **options: bool) -> Case:
    stages = Stages.of(length := int(np.prod(radices)), radices)
    # The loops of the rows' sizes, the input's factors, the stages and the results' factors. Odd radices are equal.
    odd = (stages.odds, radices[-1] - 1) if length == n else ()
    turns = LANE_BITS - stages.row_bits, 0, stages.twos, stages.fours, *odd, 0

    def inputs() -> list[np.ndarray]:
        return [(np.random.default_rng(0).normal(size=n) * np.arange(3)[:, None]).astype(dtype)]  # with a row of zeros

    traffic = (n << stages.row_bits) / LANES, 2 * np.dtype(dtype).itemsize
    return Case(
        f"fft.{name}:{n}", dtype, getattr(tiops.fft, name), inputs, budget, turns=turns, traffic=traffic, **options
    )


CASES = [
    _case("fft", 64, [4] * 3, "complex64", 312, fits_cache=True),
    _case("fft", 1024, [4] * 5, "complex64", 416, fits_cache=True),
    _case("fft", 1000, [2, 4, 5, 5, 5], "complex64", 832, fits_cache=True),
    _case("fft", 1021, [4] * 5, "complex64", 1040, fits_cache=True),
    _case("rfft", 1024, [4] * 5, "float32", 416, fits_cache=True),
    _case("fft", 64, [4] * 3, "complex128", 832),
    _case("fft", 1024, [4] * 5, "complex128", 1040),
    _case("fft", 1000, [2, 4, 5, 5, 5], "complex128", 2496),
    _case("fft", 1021, [4] * 5, "complex128", 4160, may_spill=True),  # a few registers
]
