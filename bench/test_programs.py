"""Times the whole programs for one library, and holds their results to NumPy's."""

from functools import partial

import numpy as np
from programs import PROGRAMS
from tables import rows_of


@rows_of("programs")
def test_program(request, timer, peer, library, table, row):
    program = PROGRAMS[row]
    arrays = program.inputs(np.random.default_rng(0))
    expected = program.numpy(np, *map(np.copy, arrays))
    module = np if library == "numpy" else getattr(peer, library)
    if library == "tiops":
        request.addfinalizer(partial(module.set_default_dtype, module.get_default_dtype()))
        module.set_default_dtype(arrays[0].dtype)
    work, inputs = peer.fused(partial(getattr(program, library) or program.numpy, module)), []

    def reset():
        inputs[:] = map(peer.put, arrays)

    for _ in range(2):  # the first call compiles
        reset()
        for result, right in zip(map(peer.get, work(*inputs)), expected, strict=True):
            assert (result.shape, result.dtype) == (right.shape, right.dtype)
            tolerance = 1e-9 if right.dtype == np.float64 else 1e-4
            np.testing.assert_allclose(result, right, rtol=0, atol=tolerance * np.abs(right).max())
    timer.time(lambda: work(*inputs), (), reset)
