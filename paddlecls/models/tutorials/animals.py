"""The rare-animals tutorial's networks.

Each finds the width of its first linear layer by a trial pass while it is being built, so the
layer exists before any optimiser or checkpoint looks for it.
"""

import paddle
from paddle import Tensor, nn

from paddlecls.models.layers import Head, Size, height_and_width, trial_width


def block(inputs: int, outputs: int, kernel: int, *then: nn.Layer) -> nn.Sequential:
    """Convolution, BatchNorm and ReLU, then whatever follows."""
    return nn.Sequential(
        nn.Conv2D(inputs, outputs, kernel), nn.BatchNorm2D(outputs), nn.ReLU(), *then
    )


def plain_body() -> nn.Sequential:
    """MyCNN's three blocks."""
    return nn.Sequential(
        block(3, 6, 5, nn.MaxPool2D(2)),
        block(6, 16, 5, nn.MaxPool2D(2)),
        block(16, 120, 4, nn.Dropout2D(0.2)),
    )


class _AnimalNetwork(nn.Layer):
    """Features, then the head that all four share: linear to 64, ReLU, dropout, linear."""

    def features(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def add_head(self, num_classes: int, input_size: Size) -> None:
        width = trial_width(self, self.features, input_size)
        self.head = Head(width, num_classes, hidden=[64], dropout=[0.2])

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))


class MyCNN(_AnimalNetwork):
    """Three blocks in a row."""

    def __init__(self, num_classes: int = 7, input_size: Size = 64) -> None:
        super().__init__()
        self.body = plain_body()
        self.add_head(num_classes, input_size)

    def features(self, x: Tensor) -> Tensor:
        return self.body(x)


class MultiScaleFusion(_AnimalNetwork):
    """MyCNN's body beside a branch with smaller kernels, on the same picture."""

    def __init__(self, num_classes: int = 7, input_size: Size = 64) -> None:
        super().__init__()
        self.body = plain_body()
        self.branch = nn.Sequential(
            block(3, 16, 3, nn.MaxPool2D(2)), block(16, 32, 3, nn.MaxPool2D(2))
        )
        self.add_head(num_classes, input_size)

    def features(self, x: Tensor) -> Tensor:
        return paddle.concat([self.body(x).flatten(1), self.branch(x).flatten(1)], axis=1)


class DenseCNN(_AnimalNetwork):
    """Each block sees the picture and every earlier block's output, at the picture's size."""

    def __init__(self, num_classes: int = 7, input_size: Size = 64) -> None:
        super().__init__()
        self.first = block(3, 6, 5, nn.MaxPool2D(2))
        self.second = block(3 + 6, 16, 5, nn.MaxPool2D(2))
        self.third = block(3 + 6 + 16, 120, 4, nn.Dropout2D(0.2))
        self.up = nn.Upsample(size=list(height_and_width(input_size)), mode="nearest")
        self.add_head(num_classes, input_size)

    def features(self, x: Tensor) -> Tensor:
        a = self.up(self.first(x))
        b = self.up(self.second(paddle.concat([x, a], axis=1)))
        return self.third(paddle.concat([x, a, b], axis=1))


class SqueezeExcite(nn.Layer):
    """Channel attention: each channel is scaled by a gate worked out from all channels' means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(4, channels // 8)
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2D(1),
            nn.Conv2D(channels, narrow, 1),
            nn.ReLU(),
            nn.Conv2D(narrow, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


class AttentionCNN(_AnimalNetwork):
    """MyCNN with squeeze-and-excitation in each block."""

    def __init__(self, num_classes: int = 7, input_size: Size = 64) -> None:
        super().__init__()
        self.body = nn.Sequential(
            block(3, 6, 5, nn.MaxPool2D(2), SqueezeExcite(6)),
            block(6, 16, 5, nn.MaxPool2D(2), SqueezeExcite(16)),
            block(16, 120, 4, SqueezeExcite(120), nn.Dropout2D(0.2)),
        )
        self.add_head(num_classes, input_size)

    def features(self, x: Tensor) -> Tensor:
        return self.body(x)
