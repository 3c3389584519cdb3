"""ResNet-18 as PyTorch's users write it, with the names that timm's weights have."""

from collections import OrderedDict

from torch import nn


class Block(nn.Module):
    def __init__(self, taken, made, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(taken, made, 3, stride, 1, bias=False), nn.BatchNorm2d(made)
        self.conv2, self.bn2 = nn.Conv2d(made, made, 3, 1, 1, bias=False), nn.BatchNorm2d(made)
        shortcut = [nn.Conv2d(taken, made, 1, stride, bias=False), nn.BatchNorm2d(made)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def resnet18():
    layers = OrderedDict(conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False), bn1=nn.BatchNorm2d(64))
    layers |= {"relu": nn.ReLU(inplace=True), "pool": nn.MaxPool2d(3, 2, 1)}
    for number, (taken, made) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{number}"] = nn.Sequential(Block(taken, made, min(number, 2)), Block(made, made, 1))
    layers |= {"mean": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    return nn.Sequential(layers)
