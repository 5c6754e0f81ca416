"""The convolutional backbones of paddle.vision, and how timm's weights map onto them."""

import re

from paddle import nn
from paddle.vision import models

from paddlecls.arrays import Weights
from paddlecls.models.backbones.base import Backbone

_MOBILENET_STAGES = (1, 2, 3, 4, 2, 3)
_MOBILENET_PARTS = {
    "conv_pw": "expand_conv.0",
    "bn1": "expand_conv.1",
    "conv_dw": "bottleneck_conv.0",
    "bn2": "bottleneck_conv.1",
    "se.conv_reduce": "mid_se.fc1",
    "se.conv_expand": "mid_se.fc2",
    "conv_pwl": "linear_conv.0",
    "bn3": "linear_conv.1",
}
_MOBILENET_ENDS = {
    "conv_stem": "conv.0",
    "bn1": "conv.1",
    "blocks.0.0.conv_dw": "blocks.0.bottleneck_conv.0",
    "blocks.0.0.bn1": "blocks.0.bottleneck_conv.1",
    "blocks.0.0.conv_pw": "blocks.0.linear_conv.0",
    "blocks.0.0.bn2": "blocks.0.linear_conv.1",
    "blocks.6.0.conv": "lastconv.0",
    "blocks.6.0.bn1": "lastconv.1",
}


class _VisionBackbone(Backbone):
    def __init__(self, net: nn.Layer) -> None:
        super().__init__()
        self.net = net

    def translate(self, published: Weights) -> Weights:
        return {
            "net."
            + name.replace("running_mean", "_mean").replace("running_var", "_variance"): value
            for name, value in published.items()
        }


class ResNet(_VisionBackbone):
    """ResNet-18, -34 or -50."""

    def __init__(self, depth: int) -> None:
        super().__init__(getattr(models, f"resnet{depth}")(num_classes=0, with_pool=False))

    def stages(self) -> list[nn.Layer]:
        net = self.net
        stem = nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool)
        return [stem, net.layer1, net.layer2, net.layer3, net.layer4]


class Vgg(_VisionBackbone):
    """The convolutions of VGG-11 or -16."""

    def __init__(self, depth: int) -> None:
        super().__init__(getattr(models, f"vgg{depth}")(num_classes=0, with_pool=False))

    def stages(self) -> list[nn.Layer]:
        layers = list(self.net.features)
        ends = [at + 1 for at, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2D)]
        return [nn.Sequential(*layers[a:b]) for a, b in zip([0, *ends], ends, strict=False)]


class MobileNetV3(_VisionBackbone):
    """MobileNetV3-Large."""

    def __init__(self) -> None:
        super().__init__(models.mobilenet_v3_large(num_classes=0, with_pool=False))
        for layer in self.sublayers():
            if isinstance(layer, nn.BatchNorm2D):
                layer._epsilon, layer._momentum = 1e-5, 0.9  # timm's, whose weights we load

    def stages(self) -> list[nn.Layer]:
        blocks = iter(self.net.blocks)
        middle = [nn.Sequential(*[next(blocks) for _ in range(n)]) for n in _MOBILENET_STAGES]
        return [self.net.conv, *middle, self.net.lastconv]

    def translate(self, published: Weights) -> Weights:
        if "conv_stem.weight" in published:
            return super().translate({_from_timm(n): value for n, value in published.items()})
        # Paddle's own weights were trained with an epsilon of 1e-3.
        return {
            name: value + (1e-3 - 1e-5) if name.endswith("_variance") else value
            for name, value in super().translate(published).items()
        }


def _from_timm(name: str) -> str:
    layer, _, parameter = name.rpartition(".")
    if layer in _MOBILENET_ENDS:
        return f"{_MOBILENET_ENDS[layer]}.{parameter}"
    if found := re.fullmatch(r"blocks\.(\d)\.(\d)\.(.+)", layer):
        block = sum(_MOBILENET_STAGES[: int(found[1])]) + int(found[2])
        return f"blocks.{block}.{_MOBILENET_PARTS[found[3]]}.{parameter}"
    return name
