"""Times distilgpt2's generation from a prompt: the example under `jit`, and eager PyTorch."""

from pathlib import Path

import numpy as np
import pytest
from errors import normwise_error
from tables import GENERATED, rows_of

PROMPT = [464, 1468, 46371, 28356, 3114, 503, 284, 5417, 290]


@rows_of("generation")
def test_generation(timer, peer, library, table, row, monkeypatch):
    pytest.importorskip("huggingface_hub", reason="needs the `models` extra")
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "docs/examples")
    import generate_text
    import gpt2_in_torch
    import torch

    arrays = {name: x.numpy() for name, x in generate_text.load().items()}
    expected = [*gpt2_in_torch.generate({name: torch.from_numpy(x) for name, x in arrays.items()}, PROMPT, 4)]
    generate = (generate_text if library == "tiops" else gpt2_in_torch).generate
    weights = {name: peer.put(x) for name, x in arrays.items()}

    def work():
        return [*generate(weights, PROMPT, GENERATED)]

    found = [peer.get(logits) for _, logits in work()[: len(expected)]]
    assert normwise_error(found, [logits.numpy().astype(np.float64) for _, logits in expected]) < 1e-4
    timer.time(work, [])
