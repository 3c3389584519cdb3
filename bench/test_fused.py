"""Times the fused workloads for one library, alone and with their gradients."""

import numpy as np
from errors import normwise_error
from tables import rows_of
from workloads import numexpr_work, problem, work_of


@rows_of("fused")
def test_workload(timer, peer, library, table, row, size):
    name, _, way = row.rpartition("-")
    work = numexpr_work(row) if library == "numexpr" else work_of(peer, name, way == "gradient")
    arrays, expected = problem(name, size)
    inputs = [*map(peer.put, arrays)]

    work(*inputs)
    results = [*map(peer.get, work(*inputs))]
    for result, right in zip(results, expected[way], strict=True):
        np.testing.assert_allclose(result, right, rtol=1e-4, atol=1e-4)
    timer.note(size=size, error=normwise_error(results, expected[way]))
    timer.trace_memory(work, inputs, sum(result.nbytes for result in results))
    del results
    timer.time(work, inputs)
