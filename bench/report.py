"""Prints results as Markdown."""

from contextlib import suppress
from statistics import geometric_mean

from harness import print_table, report_targets
from peers import PEERS
from results import Results
from tables import COPIES, FUSED, TABLES
from targets import STREAMING, measured_targets

_A_SECOND = {"ns an element": 1e9, "us a call": 1e6, "ms a call": 1e3, "s": 1}
_ERRORS = {"ULP": "the worst error in ULP", "normwise": "the largest error over the largest value"}


def label(row: str) -> str:
    words = row.replace("-", " ").replace("black scholes", "Black-Scholes")
    return words.replace("gradient", "value and gradient") if row in FUSED else words


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def _cell(results: Results, name: str, row: str, peer: str) -> str:
    table, cell = TABLES[name], results.cells.get((name, row, peer))
    if cell is None or "missing" in cell:
        return "" if cell is None else "n/a"
    time = _figure(cell["seconds"] * _A_SECOND[table.unit] / (cell["size"] if "element" in table.unit else 1))
    if not table.error or (error := cell.get("error")) is None:
        return time
    return f"{time} ({'0' if error == 0 else _figure(error) if table.error == 'ULP' else f'{error:.0e}'})"


def _ratios(results: Results, name: str, rows: list[str]) -> dict[str, dict[str, float]]:
    """Return the columns that follow the times: for each heading, the value in each row that has one."""
    ours = [row for row in rows if results.timed(name, row)]
    columns = {
        f"{peer} / tiops": {row: results.speed(name, row, peer) for row in ours if results.timed(name, row, peer)}
        for peer in TABLES[name].against
    }
    if name == "growth":
        both = [row for row in ours if results.timed("arrays", row)]
        for what, measure in ("time", "seconds"), ("memory", "allocated"):
            columns[f"growth of the {what} an element"] = {row: results.growth(row, measure) for row in both}
    elif not columns or results.device != "cpu":
        best = results.best_peers(name)
        columns = {"best peer / tiops": {row: results.speed(name, row, peer) for row, peer in best.items()}}
    return {heading: column for heading, column in columns.items() if column}


def _print_times(results: Results, name: str) -> None:
    table = TABLES[name]
    cells = {key[1:]: cell for key, cell in results.cells.items() if key[0] == name}
    rows = [row for row in table.rows if any((row, peer) in cells for peer in PEERS)]
    peers = [peer for peer in PEERS if any((row, peer) in cells for row in rows)]
    if not rows:
        return
    errors = f", and in brackets {_ERRORS[table.error]}" if table.error else ""
    print(f"\n### {table.title.format(size=results.size(name))}\n\nTimes in {table.unit}{errors}.")

    ratios = _ratios(results, name, rows)
    lines = [
        [label(row), *(_cell(results, name, row, peer) for peer in peers)]
        + [f"{column[row]:.2f}" if row in column else "" for column in ratios.values()]
        for row in rows
    ]
    averaged = [row for row in table.mean_of if all(row in column for column in ratios.values())]
    if ratios and len(averaged) > 1:
        left_out = ", ".join(label(row) for row in rows if row not in averaged)
        means = [f"{geometric_mean(column[row] for row in averaged):.2f}" for column in ratios.values()]
        lines.append([f"geometric mean{left_out and ' without '}{left_out}", *[""] * len(peers), *means])
    print_table(["work", *peers, *ratios], lines)

    reasons = dict.fromkeys(f"{peer}: {cell['missing']}" for (_, peer), cell in cells.items() if "missing" in cell)
    if reasons:
        print(f"\nn/a for {'; '.join(reasons)}.")


def _print_bandwidth(results: Results) -> None:
    lines = []
    for key in [*(("memory", row, "copy") for row in COPIES), *(("float32-long", row) for row in STREAMING)]:
        with suppress(KeyError):
            rate = results.bandwidth(*key)
            lines.append([label(key[1]), f"{rate / 1e9:.1f}", ""])
            lines[-1][-1] = f"{rate / results.copy_bandwidth():.2f}"
    if lines:
        size = results.size("memory") or results.size("float32-long")
        print(f"\n### Memory traffic at {size:,} float32 elements\n\nBytes read and written; the ops are tiops's.")
        print_table(["work", "GB a second", "over the faster copy's"], lines)


def report(results: Results) -> int:
    """Print every table, and on the CPU the targets. Return 1 if one is missed."""
    for machine in results.machines:
        print(f"Measured on '{results.device}' with {results.settings['threads']} threads: {machine}.")
    if results.settings["quick"]:
        print("\nThis was a quick run, which checks the benchmarks. Its times and verdicts mean nothing.")
    for name in TABLES:
        if name == "memory":
            _print_bandwidth(results)
        else:
            _print_times(results, name)
    if results.device != "cpu" or not (targets := measured_targets(results)):
        return 0
    print("\n### Targets")
    missed = report_targets(targets)
    return 0 if results.settings["quick"] else missed
