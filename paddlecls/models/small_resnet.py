"""The network of `-c scratch`: small enough to train from nothing on a laptop."""

from paddle import Tensor, nn

from paddlecls.models.layers import Head, Size


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2D(inputs, outputs, 3, stride, padding=1, bias_attr=False)
    return nn.Sequential(convolution, nn.BatchNorm2D(outputs), nn.ReLU())


class _Residual(nn.Layer):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(channels, channels), _conv(channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class SmallResNet(nn.Sequential):
    """Eight convolutions, two pairs of them residual, averaged over the picture at any size."""

    def __init__(self, num_classes: int, input_size: Size = 64) -> None:
        super().__init__(
            _conv(3, 32, stride=2),
            _conv(32, 64, stride=2),
            _Residual(64),
            _conv(64, 128, stride=2),
            _Residual(128),
            _conv(128, 256, stride=2),
            nn.AdaptiveAvgPool2D(1),
            Head(256, num_classes),
        )
