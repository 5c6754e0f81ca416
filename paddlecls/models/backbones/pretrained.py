"""Backbones by name, with or without their published weights."""

from collections.abc import Callable
from pathlib import Path

import paddle

from paddlecls.hub import weights_file
from paddlecls.models.backbones.base import Backbone
from paddlecls.models.backbones.convnets import MobileNetV3, ResNet, Vgg
from paddlecls.models.backbones.dinov2 import Dinov2
from paddlecls.models.weights import fill, read_weights

_MAKERS: dict[str, Callable[[tuple[int, int]], Backbone]] = {
    "dinov2_small": lambda size: Dinov2(384, size),
    "dinov2_base": lambda size: Dinov2(768, size),
    "mobilenet_v3": lambda _: MobileNetV3(),
    "resnet18": lambda _: ResNet(18),
    "resnet34": lambda _: ResNet(34),
    "resnet50": lambda _: ResNet(50),
    "vgg11": lambda _: Vgg(11),
    "vgg16": lambda _: Vgg(16),
}


def untrained_backbone(name: str, input_size: tuple[int, int] = (224, 224)) -> Backbone:
    """Build a backbone with random weights."""
    return _MAKERS[name](input_size)


def pretrained_backbone(
    name: str, input_size: tuple[int, int] = (224, 224), file: Path | None = None
) -> Backbone:
    """Build a backbone with its published weights, or those in a local `file`."""
    path = file or weights_file(name)
    with paddle.LazyGuard():  # random weights would be thrown away
        backbone = untrained_backbone(name, input_size)
    # Nine tenths of VGG's file is its classifier.
    weights = read_weights(path, "features." if isinstance(backbone, Vgg) else "")
    if not weights.keys() >= backbone.state_dict().keys():
        weights = backbone.translate(weights)
    fill(backbone, weights, path)
    return backbone
