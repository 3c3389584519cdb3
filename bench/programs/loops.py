"""Programs that tiops, like JAX, runs with `scan`."""

from programs.program import Program

STEPS, DT = 2000, 0.01


def runge_kutta(np, state, gravity, friction):
    """The state is a pair of numbers, with which JAX is ten times as fast as with a vector."""

    def slope(after=(0, 0), step=None):
        angle, speed = state if step is None else (x + step * k for x, k in zip(state, after, strict=True))
        return speed, -gravity * np.sin(angle) - friction * speed

    k1 = slope()
    k2 = slope(k1, DT / 2)
    k3 = slope(k2, DT / 2)
    k4 = slope(k3, DT)
    return tuple(x + DT / 6 * (a + 2 * b + 2 * c + d) for x, a, b, c, d in zip(state, k1, k2, k3, k4, strict=True))


def pendulum_gradient(np, start, constants):
    """The gradient of the mean square angle, by complex steps, which lose no digits."""
    step = 1e-30
    given = np.concatenate([start, constants])[:, None] + 1j * step * np.eye(4)
    state, total = given[:2], 0
    for _ in range(STEPS):
        state = runge_kutta(np, state, *given[2:])
        total += state[0] ** 2
    return tuple(np.split(total.imag / (step * STEPS), 2))


def by_scan(np, scan, grad, start, constants):
    def loss(start, constants):
        gravity, friction = constants

        def step(state, _):
            state = runge_kutta(np, state, gravity, friction)
            return state, state[0]

        return np.mean(scan(step, tuple(start), length=STEPS)[1] ** 2)

    return grad(loss, (0, 1))(start, constants)


PROGRAMS = {
    "pendulum-gradient": Program(
        lambda rng: [rng.uniform(0.5, 1, 2), rng.uniform([9, 0.1], [10, 0.2])],
        pendulum_gradient,
        lambda jax, *arrays: by_scan(jax.numpy, jax.lax.scan, jax.grad, *arrays),
        lambda tiops, *arrays: by_scan(tiops, tiops.scan, tiops.grad, *arrays),
    )
}
