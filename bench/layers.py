"""The layers that are timed. Each call takes either library's `nn.functional`, and a tensor of each shape.

A shape gives normal float32 values, which get gradients. An array is passed as it is, and gets none.
"""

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
}
