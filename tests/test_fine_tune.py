"""A few steps of the fine-tuning example against PyTorch's, on the pretrained weights."""

import importlib

import numpy as np
import pytest
import torch
from helpers import ROOT
from sklearn.datasets import load_digits
from torch_resnet import resnet18

import tiops

pytestmark = pytest.mark.full
BATCH, STEPS, SCHEDULED = 4, 3, 10


def test_the_losses_and_the_statistics(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/examples")
    example, model, digits = importlib.import_module("fine_tune"), resnet18(), load_digits()
    weights = example.resnet.load()
    tiops.seed(0)
    params, statistics = example.trainable(weights)
    state = tiops.optim.init_adam(params)

    model.fc = torch.nn.Linear(512, 10)
    model.load_state_dict({name: torch.tensor(x.numpy()) for name, x in (weights | params["head"]).items()})
    frozen, trained = torch.nn.Sequential(*list(model)[:7]).eval(), torch.nn.Sequential(*list(model)[7:])
    optimizer = torch.optim.AdamW([{"params": part.parameters()} for part in (model.layer4, model.fc)])
    rates = [example.RATES["stage"], example.RATES["head"]]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rates, SCHEDULED, cycle_momentum=False)

    found, expected = [], []
    for start in range(0, BATCH * STEPS, BATCH):
        images, labels = example.enlarged(digits.images[start : start + BATCH]), digits.target[start : start + BATCH]
        found.append(example.step(params, statistics, state, example.features(weights, images), labels, SCHEDULED))
        with torch.no_grad():
            x = frozen(torch.tensor(images))
        expected.append(torch.nn.functional.cross_entropy(trained(x), torch.tensor(labels)))
        optimizer.zero_grad()
        expected[-1].backward()
        torch.nn.utils.clip_grad_norm_(trained.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    np.testing.assert_allclose([x.item() for x in found], [x.item() for x in expected], 1e-4)
    np.testing.assert_allclose(statistics["layer4.1.bn2.running_var"].numpy(), model.layer4[1].bn2.running_var, 1e-2)
