"""Layers only. The tutorials' networks are plain paddle.nn.Layers, usable in one's own loop."""

from paddlecls.runtime import start_paddle

start_paddle()

from paddlecls.models.animals import AttentionCNN, DenseCNN, MultiScaleFusion, MyCNN  # noqa: E402
from paddlecls.models.classics import CifarCNN, DogsCatsCNN, ScenesCNN  # noqa: E402
from paddlecls.models.pretrained import pretrained_backbone  # noqa: E402
from paddlecls.models.small_resnet import SmallResNet  # noqa: E402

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
