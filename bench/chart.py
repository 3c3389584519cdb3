"""Draws tiops's speed over the best peer's: a bar for each row, and a panel for each table."""

from pathlib import Path

from matplotlib.figure import Figure
from report import label
from results import Results
from tables import TABLES

COLUMNS = 3
WIN, LOSS = "#2a7ab0", "#d9662b"
HEADING = 2.5  # the height of a panel's title, in bars


def _columns(panels: dict[str, dict]) -> list[list[str]]:
    """Split the panels, in their order, into columns of about equal height."""
    heights = {name: len(rows) + HEADING for name, rows in panels.items()}
    columns, above = {}, 0.0
    for name, height in heights.items():
        columns.setdefault(int((above + height / 2) * COLUMNS / sum(heights.values())), []).append(name)
        above += height
    return list(columns.values())


def draw(results: Results, path: Path) -> None:
    panels = {name: best for name in TABLES if (best := results.best_peers(name))}
    if not panels:
        raise ValueError("a chart needs a row with the times of tiops and of a peer")
    speeds = {(name, row): results.speed(name, row, peer) for name in panels for row, peer in panels[name].items()}
    limits = min(0.5, *speeds.values()) / 1.3, max(2, *speeds.values()) * 4  # with room for the labels
    columns = _columns(panels)
    height = max(sum(len(panels[name]) + HEADING for name in column) for column in columns)

    figure = Figure(figsize=(max(7, 4.8 * len(columns)), 1.2 + 0.19 * height), layout="constrained")
    figure.suptitle(f"tiops's speed over the best peer's, on '{results.device}'. Right of the line, tiops is faster.")
    for axes, column in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns, strict=True):
        y, ticks = 0.0, {}
        for name in column:
            title = TABLES[name].title.format(size=results.size(name)).replace("`", "").partition(", and")[0]
            place = {"transform": axes.get_yaxis_transform(), "backgroundcolor": "white", "in_layout": False}
            axes.text(0.01, y + 1.2, title.partition(", JAX")[0], weight="bold", size=8, va="center", **place)
            y += HEADING
            for row, peer in panels[name].items():
                speed, ticks[y] = speeds[name, row], label(row)
                axes.barh(y, speed - 1, left=1, height=0.75, color=WIN if speed >= 1 else LOSS)
                axes.text(max(speed, 1) * 1.06, y, f"{speed:.2f} {peer}", size=7.5, va="center")
                y += 1
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:.3g}")
        axes.set(xlim=limits, ylim=(height, 0))
        axes.set_yticks(list(ticks), list(ticks.values()))
        axes.tick_params(labelsize=8, left=False)
        axes.spines[["left", "right", "top"]].set_visible(False)
    figure.savefig(path, dpi=100)
