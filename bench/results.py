"""The cells that were measured, their file, and the ratios between them."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path

from tables import COPIES, TABLES


@dataclass
class Results:
    """A lookup raises KeyError for a cell that has no time."""

    settings: dict  # the device, threads, size and quickness; times compare only if these agree
    machines: list[str]
    cells: dict[tuple[str, str, str], dict] = field(default_factory=dict)  # by table, row and peer

    @property
    def device(self) -> str:
        return self.settings["device"]

    def add(self, cell: dict) -> None:
        """Keep the quicker of this cell and the one from an earlier turn."""
        key = cell["table"], cell["row"], cell["peer"]
        self.cells[key] = min(self.cells.get(key, cell), cell, key=lambda found: found.get("seconds", math.inf))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({**vars(self), "cells": list(self.cells.values())}, indent=1) + "\n")

    @classmethod
    def load(cls, paths: list[Path]) -> "Results":
        """Read saved results. A later file replaces the cells that it holds."""
        files = [json.loads(path.read_text()) for path in paths]
        settings = files[0]["settings"]
        for path, file in zip(paths, files, strict=True):
            if file["settings"] != settings:
                raise ValueError(f"{path} was measured with {file['settings']}, and {paths[0]} with {settings}")
        machines = list(dict.fromkeys(machine for file in files for machine in file["machines"]))
        cells = {(cell["table"], cell["row"], cell["peer"]): cell for file in files for cell in file["cells"]}
        return cls(settings, machines, cells)

    def size(self, table: str) -> int:
        return next((cell["size"] for key, cell in self.cells.items() if key[0] == table and "size" in cell), 0)

    def seconds(self, table: str, row: str, peer: str = "tiops") -> float:
        return self.cells[table, row, peer]["seconds"]

    def timed(self, table: str, row: str, peer: str = "tiops") -> bool:
        return "seconds" in self.cells.get((table, row, peer), {})

    def speed(self, table: str, row: str, *peers: str) -> float:
        """Return tiops's speed over that of the fastest of these peers."""
        return min(self.seconds(table, row, peer) for peer in peers) / self.seconds(table, row)

    def best_peers(self, table: str) -> dict[str, str]:
        """Return the fastest peer that was timed, for each row where tiops and a peer were."""
        best = {}
        for row in TABLES[table].rows:
            peers = [peer for peer in TABLES[table].rivals_on(self.device) if self.timed(table, row, peer)]
            if peers and self.timed(table, row):
                best[row] = min((self.seconds(table, row, peer), peer) for peer in peers)[1]
        return best

    def bandwidth(self, table: str, row: str, peer: str = "tiops") -> float:
        """Return the bytes read and written in a second."""
        return self.cells[table, row, peer]["moved"] / self.seconds(table, row, peer)

    def copy_bandwidth(self) -> float:
        return max(self.bandwidth("memory", row, "copy") for row in COPIES)

    def growth(self, row: str, measure: str) -> float:
        """Return a measure an element on the larger matrix, over that on the smaller. A sort's time is over log n."""
        small, large = self.cells["arrays", row, "tiops"], self.cells["growth", row, "tiops"]
        depth = math.log(large["size"], small["size"]) if (row, measure) == ("sort", "seconds") else 1
        return large[measure] / small[measure] * small["size"] / large["size"] / depth
