"""Zoom into the Mandelbrot set beyond float32's reach, and check every pixel against NumPy.

On Metal, which has no float64, tiops computes it in integers, with NumPy's bits. Give a file name to get a picture.
"""

import sys

import numpy as np

import tiops

CENTRE = -0.10109636384562 + 0.95628651080914j  # where three branches meet, at every scale
WIDTH, PIXELS, LIMIT = 4e-7, 320, 150


@tiops.vectorize
def escape_time(a, b):
    """Count the turns of z = z * z + (a + bi) until |z| > 2. Each pixel leaves the loop when it is done."""

    def inside(state):
        x, y, turns = state
        return x * x + y * y <= 4 and turns < LIMIT

    def turn(state):
        x, y, turns = state
        return x * x - y * y + a, 2 * x * y + b, turns + 1

    return tiops.while_loop(inside, turn, (a, b, 0))[2]


def escape_time_in_numpy(a, b):
    x, y = np.broadcast_arrays(a, b)
    turns, inside = np.zeros(x.shape, int), np.ones(x.shape, bool)
    with np.errstate(over="ignore", invalid="ignore"):  # in pixels that have escaped
        for _ in range(LIMIT):
            inside &= x * x + y * y <= 4
            turns += inside
            x, y = x * x - y * y + a, 2 * x * y + b
    return turns


def draw(path, images):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    low, high = np.percentile(images["float64"], [0, 99.5])
    for axes, (dtype, image) in zip(figure.subplots(1, 2), images.items(), strict=True):
        axes.imshow(image, cmap="magma", origin="lower", vmin=low, vmax=high, interpolation="nearest")
        axes.set_title(dtype)
        axes.axis("off")
    figure.savefig(path, dpi=80)


def main():
    offsets = np.linspace(-WIDTH / 2, WIDTH / 2, PIXELS)
    a, b = CENTRE.real + offsets, CENTRE.imag + offsets[:, None]
    expected = escape_time_in_numpy(a, b)
    images = {dtype: escape_time(a.astype(dtype), b.astype(dtype)).numpy() for dtype in ("float32", "float64")}

    print(f"{PIXELS} by {PIXELS} pixels, {WIDTH:g} wide, on '{tiops.get_device()}'")
    for dtype, image in images.items():
        rows, right = len(np.unique(b.astype(dtype))), np.mean(image == expected)
        print(f"  {dtype} tells {rows} rows apart, and {right:.1%} of its pixels equal NumPy's in float64")
    if sys.argv[1:]:
        draw(sys.argv[1], images)
    return 0 if np.array_equal(images["float64"], expected) and np.mean(images["float32"] == expected) < 0.5 else 1


if __name__ == "__main__":
    sys.exit(main())
