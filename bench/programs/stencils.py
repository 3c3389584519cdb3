"""Finite differences on grids, stepped in time."""

from programs.program import Program

STEPS, SHORT_STEPS = 40, 1000


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def wave(np, u, v):
    """A membrane with fixed edges, by the leapfrog method."""
    for _ in range(STEPS):
        v[1:-1, 1:-1] += 0.4 * laplacian(u)
        u += 0.4 * v
    return u, v


def wave_in_jax(jax, u, v):
    def step(_, state):
        u, v = state
        v = v.at[1:-1, 1:-1].add(0.4 * laplacian(u))
        return u + 0.4 * v, v

    return jax.lax.fori_loop(0, STEPS, step, (u, v))


def diffused(u):
    faces = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (faces + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2])


def diffusion(np, u):
    for _ in range(STEPS):
        u[1:-1, 1:-1, 1:-1] = diffused(u)
    return (u,)


def diffusion_in_jax(jax, u):
    return (jax.lax.fori_loop(0, STEPS, lambda _, u: u.at[1:-1, 1:-1, 1:-1].set(diffused(u)), u),)


def reaction_rates(u, v):
    a, b = u[1:-1, 1:-1], v[1:-1, 1:-1]
    return 0.16 * laplacian(u) - a * b * b + 0.035 * (1 - a), 0.08 * laplacian(v) + a * b * b - 0.095 * b


def gray_scott(np, u, v):
    """Two chemicals that react and diffuse, with no flux through the edges."""
    for _ in range(STEPS):
        for field, rate in zip((u, v), reaction_rates(u, v), strict=True):
            field[1:-1, 1:-1] += rate
            field[0], field[-1] = field[1], field[-2]
            field[:, 0], field[:, -1] = field[:, 1], field[:, -2]
    return u, v


def gray_scott_in_jax(jax, u, v):
    def step(_, fields):
        pairs = zip(fields, reaction_rates(*fields), strict=True)
        return tuple(jax.numpy.pad(field[1:-1, 1:-1] + rate, 1, "edge") for field, rate in pairs)

    return jax.lax.fori_loop(0, STEPS, step, (u, v))


def lax_friedrichs(u):
    return 0.5 * (u[2:] + u[:-2]) - 0.1 * (u[2:] ** 2 - u[:-2] ** 2)


def burgers(np, u):
    """A shock on a ring, in many short steps."""
    for _ in range(SHORT_STEPS):
        u[1:-1] = lax_friedrichs(u)
        u[0], u[-1] = u[-2], u[1]
    return (u,)


def burgers_in_jax(jax, u):
    return (jax.lax.fori_loop(0, SHORT_STEPS, lambda _, u: jax.numpy.pad(lax_friedrichs(u), 1, "wrap"), u),)


def _fields(count, *shape):
    return lambda rng: [rng.random(shape) for _ in range(count)]


PROGRAMS = {
    "wave-2d": Program(_fields(2, 300, 300), wave, wave_in_jax),
    "diffusion-3d": Program(_fields(1, 40, 40, 40), diffusion, diffusion_in_jax),
    "gray-scott": Program(lambda rng: [*rng.uniform(0.2, 0.5, (2, 128, 128))], gray_scott, gray_scott_in_jax),
    "burgers-1d": Program(_fields(1, 1000), burgers, burgers_in_jax),
}
