"""The example of text generation, on the real distilgpt2: its answers, and what a token costs on a GPU."""

from importlib import import_module
from itertools import islice

import gpt2_in_torch
import numpy as np
import pytest
import torch
from helpers import ROOT

import tiops

pytestmark = pytest.mark.full

PROMPT = [464, 1468, 46371, 28356, 3114, 503, 284, 5417, 290]  # the example's own


@pytest.fixture(scope="module")
def example():
    pytest.importorskip("tokenizers", reason="needs Python 3.11")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "docs/examples")
        return import_module("generate_text")


def test_the_tokens_and_logits_are_pytorchs(example, device):
    weights, count = example.load(), example.TOKENS if device == "cpu" else 3  # software Vulkan takes seconds for each
    theirs = gpt2_in_torch.generate({name: torch.from_numpy(x.numpy()) for name, x in weights.items()}, PROMPT, count)
    for (token, logits), (right, expected) in zip(example.generate(weights, PROMPT, count), theirs, strict=True):
        assert token == right
        assert logits.device == device
        np.testing.assert_allclose(logits.numpy(), expected.numpy(), rtol=1e-5)


@pytest.mark.gpu_only
def test_a_token_takes_70_launches_and_one_wait(example, monkeypatch):
    traces, attend = [], example.F.scaled_dot_product_attention
    monkeypatch.setattr(example.F, "scaled_dot_product_attention", lambda *given: traces.append(1) or attend(*given))
    tokens = example.generate(example.load(), PROMPT, example.CONTEXT - len(PROMPT))
    assert len([token for token, _ in islice(tokens, 3)]) == 3
    assert len(traces) == 2 * example.LAYERS  # for the prompt, and for one token
    with tiops.profile(synchronize=False) as costs:
        next(tokens)
    assert costs.launches <= 70
    assert (costs.waits, costs.allocations, len(traces)) == (1, 0, 2 * example.LAYERS)
