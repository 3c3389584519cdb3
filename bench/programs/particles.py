"""Points that all act on each other, or on a few centres."""

from programs.program import Program

STEPS = 20


def spring_forces(np, places):
    """Each pair repels with a Gaussian's slope, and a spring pulls each particle to the origin."""
    apart = places[:, :, None] - places[:, None, :]
    return np.sum(apart * np.exp(-np.sum(apart * apart, axis=0)), axis=2) - places


def verlet(np, places, speeds):
    for _ in range(STEPS):
        speeds += 0.01 * spring_forces(np, places)
        places += 0.01 * speeds
    return places, speeds


def verlet_in_jax(jax, places, speeds):
    def step(_, state):
        speeds = state[1] + 0.01 * spring_forces(jax.numpy, state[0])
        return state[0] + 0.01 * speeds, speeds

    return jax.lax.fori_loop(0, STEPS, step, (places, speeds))


def recentred(np, points, centres):
    nearest = np.argmin(np.sum((points[:, None] - centres[:, :, None]) ** 2, axis=0), axis=0)
    members = np.where(nearest == np.arange(centres.shape[1])[:, None], 1.0, 0.0)
    return points @ members.T / np.sum(members, axis=1)


def k_means(np, points):
    centres = points[:, :8]
    for _ in range(STEPS):
        centres = recentred(np, points, centres)
    return (centres,)


def k_means_in_jax(jax, points):
    return (jax.lax.fori_loop(0, STEPS, lambda _, centres: recentred(jax.numpy, points, centres), points[:, :8]),)


def synchrony(np, phases, rates):
    """Kuramoto's oscillators, coupled through their mean field."""
    x, y = np.cos(phases), np.sin(phases)
    return phases + 0.05 * (rates + 2 * (np.mean(y) * x - np.mean(x) * y))


def kuramoto(np, phases, rates):
    for _ in range(10 * STEPS):
        phases[:] = synchrony(np, phases, rates)
    return (phases,)


def kuramoto_in_jax(jax, phases, rates):
    return (jax.lax.fori_loop(0, 10 * STEPS, lambda _, phases: synchrony(jax.numpy, phases, rates), phases),)


PROGRAMS = {
    "verlet": Program(lambda rng: [*rng.normal(size=(2, 3, 200))], verlet, verlet_in_jax),
    "k-means": Program(lambda rng: [rng.normal(size=(3, 10_000))], k_means, k_means_in_jax),
    "kuramoto": Program(lambda rng: [*rng.normal(size=(2, 2000))], kuramoto, kuramoto_in_jax),
}
