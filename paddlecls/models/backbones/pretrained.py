"""Backbones by name, with or without their published weights."""

from pathlib import Path

import numpy as np
import paddle

from paddlecls.hub import weights_file
from paddlecls.models.backbones.base import Backbone
from paddlecls.models.weights import fill, read_weights
from paddlecls.registry import BACKBONES, layer_class


def untrained_backbone(name: str, input_size: tuple[int, int] = (224, 224)) -> Backbone:
    """Build a backbone with random weights."""
    spec = BACKBONES[name]
    grid = {"input_size": input_size, "patch": spec.patch} if spec.patch > 1 else {}
    return layer_class(spec.builder)(**spec.arguments, **grid)


def pretrained_backbone(
    name: str,
    input_size: tuple[int, int] = (224, 224),
    file: Path | None = None,
    halved: bool = False,
) -> Backbone:
    """Build a backbone with its published weights, or those in a local `file`.

    `halved` rounds the large arrays to half precision, in which a model's file then keeps them.
    """
    path, published = file or weights_file(name), BACKBONES[name].weights
    with paddle.LazyGuard():  # random weights would be thrown away
        backbone = untrained_backbone(name, input_size)
    weights = read_weights(path, published.prefix if published else "") or read_weights(path)
    if not weights.keys() >= backbone.state_dict().keys():
        weights = backbone.translate(weights)
    if halved:
        weights = {n: v.astype(np.float16) if v.size > 1 << 17 else v for n, v in weights.items()}
    fill(backbone, weights, path)
    return backbone
