"""Linear algebra and dynamic programming, written as loops over rows and columns."""

from programs.program import Program

ITERATIONS = 50


def gradient_step(a, x, residual, direction, length):
    image = a @ direction
    rate = length / (direction @ image)
    residual = residual - rate * image
    new_length = residual @ residual
    return x + rate * direction, residual, residual + new_length / length * direction, new_length


def conjugate_gradients(np, a, b):
    state = np.zeros_like(b), b, b, b @ b
    for _ in range(ITERATIONS):
        state = gradient_step(a, *state)
    return state[:1]


def conjugate_gradients_in_jax(jax, a, b):
    return jax.lax.fori_loop(0, ITERATIONS, lambda _, state: gradient_step(a, *state), (0 * b, b, b, b @ b))[:1]


def gauss_seidel(np, a, b):
    x = np.zeros_like(b)
    for _ in range(10):
        for i in range(len(b)):
            x[i] += (b[i] - a[i] @ x) / a[i, i]
    return (x,)


def gauss_seidel_in_jax(jax, a, b):
    def relax(turn, x):
        i = turn % len(b)
        return x.at[i].add((b[i] - a[i] @ x) / a[i, i])

    return (jax.lax.fori_loop(0, 10 * len(b), relax, 0 * b),)


def elimination(np, a, b):
    """Gauss's, without pivoting, to an upper triangle."""
    for k in range(len(b) - 1):
        factors = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k:] -= np.outer(factors, a[k, k:])
        b[k + 1 :] -= factors * b[k]
    return a, b


def elimination_in_jax(jax, a, b):
    np = jax.numpy

    def eliminate(k, state):
        (a, b), at = state, np.arange(len(state[1]))
        factors = np.where(at > k, a[:, k] / a[k, k], 0)
        return a - np.outer(factors, np.where(at >= k, a[k], 0)), b - factors * b[k]

    return jax.lax.fori_loop(0, len(b) - 1, eliminate, (a, b))


def tridiagonal(np, diagonal, x):
    """Thomas's algorithm, for a system in each column, with -1 beside the diagonal."""
    for i in range(1, len(x)):
        x[i] += x[i - 1] / diagonal[i - 1]
        diagonal[i] -= 1 / diagonal[i - 1]
    x[-1] /= diagonal[-1]
    for i in reversed(range(len(x) - 1)):
        x[i] = (x[i] + x[i + 1]) / diagonal[i]
    return (x,)


def tridiagonal_in_jax(jax, diagonal, x):
    def down(above, row):
        return ((row[0] - 1 / above[0], row[1] + above[1] / above[0]),) * 2

    def up(below, row):
        return ((row[1] + below) / row[0],) * 2

    zeros = jax.numpy.zeros_like(x[0])
    _, rows = jax.lax.scan(down, (zeros + jax.numpy.inf, zeros), (diagonal, x))
    return jax.lax.scan(up, zeros, rows, reverse=True)[1:]


def alignment_row(np, above, scores):
    return np.maximum(np.maximum(above[:-2], above[2:]) - 0.5, above[1:-1]) + scores


def viterbi(np, scores):
    """The best path's score to each cell, where a path moves at most one column a row."""
    for i in range(1, len(scores)):
        scores[i, 1:-1] = alignment_row(np, scores[i - 1], scores[i, 1:-1])
    return (scores,)


def viterbi_in_jax(jax, scores):
    def advance(above, row):
        return (row.at[1:-1].set(alignment_row(jax.numpy, above, row[1:-1])),) * 2

    return (scores.at[1:].set(jax.lax.scan(advance, scores[0], scores[1:])[1]),)


def _system(size):
    def inputs(rng):
        a = rng.normal(size=(size, 2 * size))
        return a @ a.T / size, rng.normal(size=size)

    return inputs


PROGRAMS = {
    "conjugate-gradients": Program(_system(400), conjugate_gradients, conjugate_gradients_in_jax),
    "gauss-seidel": Program(_system(200), gauss_seidel, gauss_seidel_in_jax),
    "elimination": Program(_system(200), elimination, elimination_in_jax),
    "tridiagonal": Program(lambda rng: [*rng.uniform(3, 4, (2, 400, 200))], tridiagonal, tridiagonal_in_jax),
    "viterbi": Program(lambda rng: [rng.normal(size=(1000, 300))], viterbi, viterbi_in_jax),
}
