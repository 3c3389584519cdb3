"""Classify a photograph with ResNet-18, whose weights timm trained on ImageNet.

Give a photograph's file name, or get one that comes with scikit-learn: a pagoda, by danielbuechele (CC BY 2.0).
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pretrained import download
from rich.progress import Progress

import tiops
from tiops.nn import functional as F

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # of ImageNet's colours


def load():
    """Return a flat dict of tensors, with names such as "layer1.0.conv1.weight"."""
    weights = tiops.load(download("timm/resnet18.a1_in1k", "model.safetensors"))
    return {name: weight for name, weight in weights.items() if not name.endswith("num_batches_tracked")}


def convolved(weights, conv, norm, x, stride, training):
    """A convolution, and its batch normalisation. In training, that updates its running statistics in place."""
    filters = weights[f"{conv}.weight"]
    x = F.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
    own = (weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
    return F.batch_norm(x, *own, training=training)


def stem(weights, images, training=False):
    return F.max_pool2d(F.relu(convolved(weights, "conv1", "bn1", images, 2, training)), 3, stride=2, padding=1)


def stage(weights, number, x, training=False):
    """Two residual blocks. From stage 2 on, the first halves the image's sides."""
    for block, stride in (f"layer{number}.0", min(number, 2)), (f"layer{number}.1", 1):
        y = F.relu(convolved(weights, f"{block}.conv1", f"{block}.bn1", x, stride, training))
        y = convolved(weights, f"{block}.conv2", f"{block}.bn2", y, 1, training)
        if stride == 2:
            x = convolved(weights, f"{block}.downsample.0", f"{block}.downsample.1", x, stride, training)
        x = F.relu(x + y)
    return x


def head(weights, x):
    return F.linear(x.mean(axis=(2, 3)), weights["fc.weight"], weights["fc.bias"])


def logits(weights, images, training=False):
    x = stem(weights, images, training)
    for number in 1, 2, 3, 4:
        x = stage(weights, number, x, training)
    return head(weights, x)


def prepared(photograph, side=224):
    """Return the middle of a PIL image as the network takes it: a batch of one, with the colours first."""
    square = ImageOps.fit(ImageOps.exif_transpose(photograph).convert("RGB"), (side, side))
    return ((np.asarray(square, np.float32) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None]


def main():
    if sys.argv[1:]:
        photograph = Image.open(sys.argv[1])
    else:
        from sklearn.datasets import load_sample_image

        photograph = Image.fromarray(load_sample_image("china.jpg"))
    weights = load()
    names = json.loads(Path(download("microsoft/resnet-50", "config.json")).read_text())["id2label"]  # timm's has none
    with Progress(transient=True) as progress:
        progress.add_task("compiling and running", total=None)
        shares, classes = tiops.topk(F.softmax(tiops.jit(logits)(weights, prepared(photograph))[0]), 5)
        found = {names[str(number)]: share for number, share in zip(classes.tolist(), shares.tolist(), strict=True)}

    print(f"ResNet-18 on '{tiops.get_device()}'")
    for name, share in found.items():
        print(f"  {share:6.1%}  {name}")
    return 0 if sys.argv[1:] or "bell cote" in next(iter(found)) else 1  # ImageNet has no class for a pagoda


if __name__ == "__main__":
    sys.exit(main())
