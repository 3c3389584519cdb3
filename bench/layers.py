"""The layers that are timed. Each call takes either library's `nn.functional`, and a tensor of each shape.

A shape gives normal float32 values, which get gradients. An array is passed as it is, and gets none.
"""

import numpy as np

TOKENS = np.random.default_rng(0).integers(0, 50257, (4, 128))


def training(F, x, weight, bias):
    return F.batch_norm(x, None, None, weight, bias, training=True)


LAYERS = {
    "conv-7x7-stem": (lambda F, x, w: F.conv2d(x, w, stride=2, padding=3), (8, 3, 224, 224), (64, 3, 7, 7)),
    "conv-3x3-at-56": (lambda F, x, w: F.conv2d(x, w, padding=1), (8, 64, 56, 56), (64, 64, 3, 3)),
    "conv-3x3-at-7": (lambda F, x, w: F.conv2d(x, w, padding=1), (8, 512, 7, 7), (512, 512, 3, 3)),
    "conv-3x3-strided": (lambda F, x, w: F.conv2d(x, w, stride=2, padding=1), (8, 128, 28, 28), (256, 128, 3, 3)),
    "conv-1x1": (lambda F, *inputs: F.conv2d(*inputs), (8, 256, 28, 28), (128, 256, 1, 1), (128,)),
    "conv-depthwise": (lambda F, x, w: F.conv2d(x, w, padding=1, groups=144), (8, 144, 56, 56), (144, 1, 3, 3)),
    "conv-1d": (lambda F, *inputs: F.conv1d(*inputs, padding=1), (4, 80, 3000), (384, 80, 3), (384,)),
    "conv-3d": (lambda F, x, w: F.conv3d(x, w, padding=1), (2, 16, 16, 32, 32), (32, 16, 3, 3, 3)),
    "conv-transposed": (lambda F, x, w: F.conv_transpose2d(x, w, None, 2, 1), (8, 128, 16, 16), (128, 64, 4, 4)),
    "attention-at-128": (lambda F, *inputs: F.scaled_dot_product_attention(*inputs), *[(8, 12, 128, 64)] * 3),
    "attention-causal-at-1024": (
        lambda F, *inputs: F.scaled_dot_product_attention(*inputs, is_causal=True),
        *[(1, 12, 1024, 64)] * 3,
    ),
    "linear": (lambda F, *inputs: F.linear(*inputs), (4, 128, 768), (3072, 768), (3072,)),
    "embedding": (lambda F, table, tokens: F.embedding(tokens, table), (50257, 768), TOKENS),
    "batch-norm-at-56": (training, (8, 64, 56, 56), (64,), (64,)),
    "batch-norm-at-7": (training, (8, 512, 7, 7), (512,), (512,)),
    "group-norm": (lambda F, x, w, b: F.group_norm(x, 32, w, b), (4, 256, 32, 32), (256,), (256,)),
    "layer-norm": (lambda F, x, w, b: F.layer_norm(x, (768,), w, b), (8, 128, 768), (768,), (768,)),
    "rms-norm": (lambda F, x, w: F.rms_norm(x, (2048,), w), (4, 128, 2048), (2048,)),
    "softmax": (lambda F, x: F.softmax(x, -1), (8, 12, 128, 128)),
    "gelu": (lambda F, x: F.gelu(x), (4, 128, 3072)),
    "hardswish": (lambda F, x: F.hardswish(x), (8, 240, 28, 28)),
    "normalize": (lambda F, x: F.normalize(x), (2048, 384)),
    "mse-loss": (lambda F, x, y: F.mse_loss(x, y), (8, 3, 224, 224), (8, 3, 224, 224)),
    "logistic-loss": (lambda F, x, y: F.binary_cross_entropy_with_logits(x, y), (8, 1, 256, 256), (8, 1, 256, 256)),
    "cross-entropy": (lambda F, x, labels: F.cross_entropy(x, labels), (256, 50257), TOKENS[:2].ravel()),
    "max-pool": (lambda F, x: F.max_pool2d(x, 3, 2, 1), (8, 64, 112, 112)),
    "avg-pool": (lambda F, x: F.avg_pool2d(x, 2), (8, 128, 56, 56)),
    "adaptive-avg-pool": (lambda F, x: F.adaptive_avg_pool2d(x, 1), (8, 2048, 7, 7)),
    "interpolate": (lambda F, x: F.interpolate(x, scale_factor=2, mode="bilinear"), (8, 64, 56, 56)),
    "grid-sample": (lambda F, x, at: F.grid_sample(x, at / 3, align_corners=True), (8, 32, 64, 64), (8, 64, 64, 2)),
    "pad-reflect": (lambda F, x: F.pad(x, (3, 3, 3, 3), "reflect"), (8, 64, 64, 64)),
    "unfold": (lambda F, x: F.unfold(x, 3, padding=1), (8, 32, 56, 56)),
}
