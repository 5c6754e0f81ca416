"""The default trainer's network: frozen features from one or more backbones, and a linear head."""

from collections.abc import Sequence
from typing import NamedTuple

import paddle
from paddle import Tensor, nn

from paddlecls.models.backbones.base import Backbone
from paddlecls.models.backbones.pretrained import untrained_backbone
from paddlecls.models.layers import Resize


class View(NamedTuple):
    """A backbone looking at the picture at one size, and the taps taken from it."""

    backbone: str
    size: tuple[int, int]
    taps: tuple[str, ...]

    def __str__(self) -> str:
        pixels = self.size[0] if self.size[0] == self.size[1] else f"{self.size[0]}×{self.size[1]}"
        return f"{self.backbone} at {pixels} px ({', '.join(self.taps)})"


class Tapped(nn.Layer):
    """One view: it resizes the input for its backbone, and returns a vector for each tap."""

    def __init__(self, view: View, backbone: Backbone, input_size: tuple[int, int]) -> None:
        super().__init__()
        self.taps = view.taps
        self.resize = nn.Identity() if view.size == input_size else Resize(input_size, view.size)
        self.backbone = backbone

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.backbone.tap(self.resize(x), self.taps)

    def narrowed(self, taps: tuple[str, ...]) -> "Tapped":
        """Stop computing all but `taps`."""
        self.taps = taps
        return self


class Standardise(nn.Layer):
    """Centre and scale each feature, then bring the vector to unit length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", paddle.zeros([width]))
        self.register_buffer("scale", paddle.ones([width]))

    def forward(self, x: Tensor) -> Tensor:
        return unit_length((x - self.mean) * self.scale)


def unit_length(x: Tensor) -> Tensor:
    """Scale each row to length one."""
    return x * paddle.rsqrt((x * x).sum(1, keepdim=True) + 1e-12)


class Probe(nn.Layer):
    """Views, each tap standardised, all joined, and one linear layer."""

    def __init__(self, views: Sequence[Tapped], widths: Sequence[int], num_classes: int) -> None:
        super().__init__()
        self.views = nn.LayerList(views)
        self.standardise = nn.LayerList([Standardise(width) for width in widths])
        self.head = nn.Linear(sum(widths), num_classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.with_embedding(x)[0]

    def with_embedding(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Also return the taps as they came: standardising hides how far off a stranger lies."""
        vectors = [vector for view in self.views for vector in view(x)]
        blocks = [scale(vector) for scale, vector in zip(self.standardise, vectors, strict=True)]
        embedding = paddle.concat([unit_length(vector) for vector in vectors], axis=1)
        return self.head(paddle.concat(blocks, axis=1)), embedding


def empty_probe(
    views: Sequence[View], widths: Sequence[int], num_classes: int, input_size: tuple[int, int]
) -> Probe:
    """Build a probe for a saved model to fill."""
    with paddle.LazyGuard():
        backbones = [untrained_backbone(view.backbone, view.size) for view in views]
    tapped = [
        Tapped(view, backbone, input_size) for view, backbone in zip(views, backbones, strict=True)
    ]
    return Probe(tapped, widths, num_classes)
