"""The example's ResNet-18 against PyTorch's, on the pretrained weights."""

import importlib

import numpy as np
import pytest
import torch
from helpers import ROOT
from torch_resnet import resnet18

import tiops

pytestmark = pytest.mark.full


def test_the_logits_of_a_photograph(monkeypatch):
    from PIL import Image
    from safetensors.torch import load_file
    from sklearn.datasets import load_sample_image

    monkeypatch.syspath_prepend(ROOT / "docs/examples")
    resnet, model = importlib.import_module("resnet"), resnet18()
    model.load_state_dict(load_file(resnet.download("timm/resnet18.a1_in1k", "model.safetensors")))
    images = resnet.prepared(Image.fromarray(load_sample_image("flower.jpg")))
    expected = model.double().eval()(torch.tensor(images).double()).detach().numpy()
    np.testing.assert_allclose(tiops.jit(resnet.logits)(resnet.load(), images).numpy(), expected, rtol=0, atol=5e-5)
