"""Find a vortex from noisy photographs of the dye that it stirs, by differentiating through a 2-D simulation.

The dye is carried by the flow and diffuses. SciPy fits four parameters, with gradients from tiops. Give a file name to
get a picture.
"""

import sys

import numpy as np
from scipy.optimize import minimize

import tiops

CELLS, PHOTOGRAPHS, STEPS_BETWEEN, NOISE = 80, 4, 50, 0.15
DX, DT, RADIUS = 2 / CELLS, 1 / (PHOTOGRAPHS * STEPS_BETWEEN), 0.35
NAMES = "swirl", "centre x", "centre y", "log diffusivity"
TRUTH, GUESS = np.array([6.0, 0.15, -0.1, -6.5]), np.array([2.0, -0.1, 0.1, -5.5])
BOUNDS = (0, 8), (-0.4, 0.4), (-0.4, 0.4), (-8, -4)  # within which the steps are stable


def simulate(parameters):
    """Return the dye's concentration at the time of each photograph, on a periodic square."""
    swirl, x0, y0, log_diffusivity = parameters
    x = (tiops.arange(CELLS) + 0.5) * DX - 1
    y = x[:, None]
    turning = swirl * tiops.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * RADIUS**2))
    u, v, diffusivity = turning * (y0 - y), turning * (x - x0), tiops.exp(log_diffusivity)

    def rate(dye):
        east, west, north, south = (tiops.roll(dye, shift, axis) for axis in (1, 0) for shift in (-1, 1))
        carried = (u * (east - west) + v * (north - south)) / (2 * DX)
        return diffusivity * (east + west + north + south - 4 * dye) / DX**2 - carried

    def midpoint_step(_, dye):
        return dye + DT * rate(dye + DT / 2 * rate(dye))

    def to_next_photograph(dye, _):
        dye = tiops.fori_loop(0, STEPS_BETWEEN, midpoint_step, dye)
        return dye, dye

    band = tiops.broadcast_to(tiops.exp(-((y / 0.25) ** 4)), (CELLS, CELLS))
    return tiops.scan(to_next_photograph, band, length=PHOTOGRAPHS)[1]


@tiops.jit
@tiops.value_and_grad
def misfit(parameters, photographs):
    return tiops.mean((simulate(parameters) - photographs) ** 2)


def draw(path, images, misfits):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 2.9), layout="constrained")
    *panels, curve = figure.subplots(1, 4)
    for axes, (title, image) in zip(panels, images.items(), strict=True):
        axes.imshow(image, cmap="viridis", origin="lower", vmin=0, vmax=1)
        axes.set_title(title)
        axes.axis("off")
    curve.plot(np.arange(1, len(misfits) + 1), misfits, marker=".", label="fit")
    curve.axhline(NOISE**2, color="grey", linestyle=":", label="noise alone")
    curve.set(title="mean square misfit", xlabel="gradients taken", ylim=0)
    curve.legend(frameon=False)
    figure.savefig(path, dpi=80)


def main():
    tiops.seed(0)
    clean = simulate(tiops.asarray(TRUTH, "float32"))
    photographs, misfits = clean + NOISE * tiops.randn(clean.shape), []

    def objective(parameters):
        value, gradient = misfit(tiops.asarray(parameters, "float32"), photographs)
        misfits.append(value.item())
        return misfits[-1], gradient.numpy().astype(float)

    fitted = minimize(objective, GUESS, jac=True, method="L-BFGS-B", bounds=BOUNDS).x
    print(f"{len(misfits)} gradients through {PHOTOGRAPHS * STEPS_BETWEEN} steps, on '{tiops.get_device()}'")
    for name, guess, found, truth in zip(NAMES, GUESS, fitted, TRUTH, strict=True):
        print(f"  {name:16} guessed {guess:6.2f}, fitted {found:7.3f}, truly {truth:6.2f}")
    if sys.argv[1:]:
        first, last = (simulate(tiops.asarray(values, "float32"))[-1].numpy() for values in (GUESS, fitted))
        draw(sys.argv[1], {"last photograph": photographs[-1].numpy(), "first guess": first, "fitted": last}, misfits)
    return 0 if np.allclose(fitted, TRUTH, rtol=0.02, atol=0.005) else 1


if __name__ == "__main__":
    sys.exit(main())
