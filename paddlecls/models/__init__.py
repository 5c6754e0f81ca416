"""Layers only. The tutorials' networks are plain paddle.nn.Layers, usable in one's own loop."""

from paddlecls.runtime import start_paddle

start_paddle()

from paddlecls.models.backbones.pretrained import pretrained_backbone
from paddlecls.models.small_resnet import SmallResNet
from paddlecls.models.tutorials.animals import AttentionCNN, DenseCNN, MultiScaleFusion, MyCNN
from paddlecls.models.tutorials.classics import CifarCNN, DogsCatsCNN, ScenesCNN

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
