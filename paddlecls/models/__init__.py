"""Layers only. The tutorials' networks are plain paddle.nn.Layers, usable in one's own loop."""

from paddlecls.runtime import start_paddle

start_paddle()

from paddlecls.models.animals import AttentionCNN, DenseCNN, MultiScaleFusion, MyCNN
from paddlecls.models.classics import CifarCNN, DogsCatsCNN, ScenesCNN
from paddlecls.models.pretrained import pretrained_backbone
from paddlecls.models.small_resnet import SmallResNet

__all__ = [
    "AttentionCNN",
    "CifarCNN",
    "DenseCNN",
    "DogsCatsCNN",
    "MultiScaleFusion",
    "MyCNN",
    "ScenesCNN",
    "SmallResNet",
    "pretrained_backbone",
]
