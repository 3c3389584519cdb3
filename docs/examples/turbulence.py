"""Decaying 2-D turbulence in float64, by a pseudo-spectral method that never leaves the device between its steps.

A small run is checked against the same code in NumPy. Give a file name to get a picture of a large one.
"""

import sys

import numpy as np

import tiops


def solver(xp, cells):
    """Return a function that advances the spectrum of the vorticity on a periodic square, for NumPy or tiops."""
    dt, cutoff = 2 / cells, cells // 3
    ky, kx = np.fft.fftfreq(cells, 1 / cells)[:, None], np.fft.rfftfreq(cells, 1 / cells)
    k2 = np.maximum(kx**2 + ky**2, 1)
    to_velocity = xp.asarray(np.stack([1j * ky / k2, -1j * kx / k2]))
    to_rate = xp.asarray(np.stack([kx * ky, kx**2 - ky**2]) * (k2 < cutoff**2))  # the rest would be aliased
    decay = xp.asarray(np.exp(-0.2 * (k2 / cutoff**2) ** 4))  # hyperviscosity, over half a step

    def change(spectrum):
        """Advection over a step, in a form that takes only two transforms each way."""
        u, v = xp.fft.irfft2(to_velocity * spectrum)
        return dt * xp.sum(to_rate * xp.fft.rfft2(xp.stack([v * v - u * u, u * v])), axis=0)

    def runge_kutta_step(spectrum):
        a = change(spectrum)
        b = change(decay * (spectrum + a / 2))
        c = change(decay * spectrum + b / 2)
        d = change(decay * (decay * spectrum + c))
        return decay * (decay * (spectrum + a / 6) + (b + c) / 3) + d / 6

    return runge_kutta_step


def random_vorticity(cells, wavenumber):
    """Return the spectrum of eddies of about one size, whose speed is about 1/2."""
    k = np.hypot(np.fft.fftfreq(cells, 1 / cells)[:, None], np.fft.rfftfreq(cells, 1 / cells))
    spectrum = (
        np.fft.rfft2(np.random.default_rng(0).normal(size=(cells, cells))) * k * np.exp(-((k - wavenumber) ** 2) / 4)
    )
    return spectrum * wavenumber / 2 / np.fft.irfft2(spectrum).std()


def run(step, spectrum, steps):
    for _ in range(steps):
        spectrum = step(spectrum)
    return spectrum


def draw(path, cells=192, times=(0, 2, 10)):
    from matplotlib.figure import Figure

    step, spectrum = tiops.jit(solver(tiops, cells)), tiops.asarray(random_vorticity(cells, 7))
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, time, interval in zip(figure.subplots(1, len(times)), times, np.diff(times, prepend=0), strict=True):
        spectrum = run(step, spectrum, interval * cells // 2)
        axes.imshow(tiops.fft.irfft2(spectrum).numpy(), cmap="RdBu_r", vmin=-9, vmax=9, interpolation="bicubic")
        axes.set_title(f"vorticity at t = {time}")
        axes.axis("off")
    figure.savefig(path, dpi=80)


def main(cells=24, steps=4):
    start = random_vorticity(cells, 3)
    step, spectrum = tiops.jit(solver(tiops, cells)), tiops.asarray(start)
    step(spectrum)  # compiles the kernels, and uploads the transforms' tables
    with tiops.profile(synchronize=False) as costs:
        spectrum = run(step, spectrum, steps)
    expected = run(solver(np, cells), start, steps)
    error = np.linalg.norm(spectrum.numpy() - expected) / np.linalg.norm(expected)

    print(f"{steps} steps on {cells} by {cells} cells, in {spectrum.dtype}, on '{tiops.get_device()}'")
    print(f"  {costs.launches} launches, {costs.copies} copies, {costs.waits} waits; {error:.1e} from NumPy's result")
    if sys.argv[1:]:
        draw(sys.argv[1])
    return 0 if error < 1e-14 and costs.copies == costs.waits == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
