"""The default trainer's network: frozen backbones, and closed-form heads on their features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls.models.backbones.base import Backbone
from paddlecls.models.backbones.pretrained import untrained_backbone
from paddlecls.models.layers import Resize, unit_length
from paddlecls.registry import BACKBONES, IMAGENET_MEAN, IMAGENET_STD
from paddlecls.tasks import Task


class View(NamedTuple):
    """A backbone looking at the picture at one size, and the taps taken from it."""

    backbone: str
    size: tuple[int, int]
    taps: tuple[str, ...]

    def __str__(self) -> str:
        pixels = self.size[0] if self.size[0] == self.size[1] else f"{self.size[1]}×{self.size[0]}"
        return f"{BACKBONES[self.backbone].title} at {pixels} px"


class Tapped(nn.Layer):
    """One view: it resizes and rescales the input for its backbone, and gives a vector a tap."""

    def __init__(self, view: View, backbone: Backbone, input_size: tuple[int, int]) -> None:
        super().__init__()
        self.view, spec = view, BACKBONES[view.backbone]
        self.resize = nn.Identity() if view.size == input_size else Resize(input_size, view.size)
        self.backbone = backbone
        self.rescales = (spec.mean, spec.std) != (IMAGENET_MEAN, IMAGENET_STD)
        if self.rescales:
            for name, value in (
                ("gain", np.divide(IMAGENET_STD, spec.std)),
                ("shift", np.subtract(IMAGENET_MEAN, spec.mean) / spec.std),
            ):
                self.register_buffer(name, paddle.to_tensor(value.reshape(1, 3, 1, 1), "float32"))

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.resize(x)
        return self.backbone.tap(x * self.gain + self.shift if self.rescales else x, self.view.taps)


class Views(nn.LayerList):
    """Several views of one input."""

    def forward(self, x: Tensor) -> list[Tensor]:
        return [vector for view in self for vector in view(x)]


class Standardise(nn.Layer):
    """Centre and scale each feature, then bring the vector to unit length."""

    def __init__(self, width: int, landmarks: int) -> None:
        super().__init__()
        self.register_buffer("mean", paddle.zeros([width]))
        self.register_buffer("scale", paddle.ones([width]))
        if landmarks:  # some training pictures' vectors, to which kernel heads compare a new one
            self.register_buffer("landmarks", paddle.zeros([width, landmarks]))

    def forward(self, x: Tensor) -> Tensor:
        return unit_length((x - self.mean) * self.scale)


class Stage(nn.Layer):
    """Views, and the sum of a linear head and some kernel heads on their features."""

    def __init__(self, views: Sequence[Tapped], shape: dict[str, Any], num_classes: int) -> None:
        """`shape` has the `widths` of the blocks of features, and each of the `kernels`' blocks."""
        super().__init__()
        self.views, self.kernel_blocks = Views(views), shape.get("kernels", [])
        self._compared = sorted({at for chosen in self.kernel_blocks for at in chosen})
        landmarks = shape.get("landmarks", 0)
        self.standardise = nn.LayerList(
            Standardise(width, landmarks * (at in self._compared))
            for at, width in enumerate(shape["widths"])
        )
        self.head = nn.Linear(sum(shape["widths"]), num_classes, _zeros(), _zeros())
        self.kernels = nn.LayerList(
            [nn.Linear(landmarks, num_classes, _zeros(), False) for _ in self.kernel_blocks]
        )

    def logits(self, vectors: Sequence[Tensor]) -> Tensor:
        """Return the heads' sum."""
        blocks = [scale(vector) for scale, vector in zip(self.standardise, vectors, strict=True)]
        logits = self.head(paddle.concat(blocks, axis=1))
        cosines = {
            at: paddle.matmul(blocks[at], self.standardise[at].landmarks) for at in self._compared
        }
        for chosen, kernel in zip(self.kernel_blocks, self.kernels, strict=True):
            total = sum((cosines[at] for at in chosen[1:]), cosines[chosen[0]])
            logits = logits + kernel(paddle.exp(total / len(chosen) - 1))
        return logits


class Probe(Stage):
    """A first stage, and perhaps a `second` with larger views for the pictures that it doubts."""

    def __init__(self, views: Sequence[Tapped], shape: dict[str, Any], task: Task) -> None:
        super().__init__(views, shape, len(task.classes))
        self.task = task
        self.second: Stage | None = None

    def add_second(self, views: Sequence[Tapped], shape: dict[str, Any]) -> Stage:
        """The second stage sees the first one's features, then its own."""
        del self.second
        self.second = Stage(views, shape, len(self.task.classes))
        self._gate, self._carried = shape["gate"], shape["carried"]
        return self.second

    def forward(self, x: Tensor) -> Tensor:
        return self.with_embedding(x)[0]

    def with_embedding(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and the first stage's features."""
        vectors = self.views(x)
        logits = self.logits(vectors)
        if self.second:
            logits = self.revised(logits, [*vectors, *self.second.views(x)])
        return logits, self.embedding(vectors)

    def embedding(self, vectors: Sequence[Tensor]) -> Tensor:
        """Join the taps as they came: standardising hides how far off an odd picture lies."""
        return paddle.concat([unit_length(vector) for vector in vectors], axis=1)

    def second_share(self, logits: Tensor) -> Tensor:
        """Return the second stage's say, from 0 to 1. It has no step for rounding to trip on."""
        return paddle.clip(self.task.doubt(self.task.activation(logits)) / self._gate - 1, 0, 1)

    def revised(self, logits: Tensor, vectors: Sequence[Tensor]) -> Tensor:
        """Move the first stage's `logits` towards the second's."""
        assert self.second
        second = self.second.logits(vectors) + logits * self._carried
        return logits + self.second_share(logits).unsqueeze(1) * (second - logits)


def empty_probe(architecture: dict[str, Any], task: Task, input_size: tuple[int, int]) -> Probe:
    """Build a probe for a saved model to fill."""

    def tapped(stored: Any) -> Tapped:
        # Format 1 has each view as a list.
        name, size, taps = (
            map(stored.__getitem__, View._fields) if isinstance(stored, dict) else stored
        )
        view = View(name, tuple(size), tuple(taps))
        with paddle.LazyGuard():
            backbone = untrained_backbone(view.backbone, view.size)
        return Tapped(view, backbone, input_size)

    probe = Probe(list(map(tapped, architecture["views"])), architecture, task)
    if second := architecture.get("second"):
        probe.add_second(list(map(tapped, second["views"])), second)
    return probe


def _zeros() -> paddle.ParamAttr:
    return paddle.ParamAttr(initializer=nn.initializer.Constant(0.0))
