"""The networks of the CIFAR-10, dogs-and-cats and Intel scenes tutorials."""

from paddle import nn

from paddlecls.models.layers import Head, Size, trial_width


def _conv(inputs: int, outputs: int) -> tuple[nn.Layer, nn.Layer]:
    return nn.Conv2D(inputs, outputs, 3), nn.ReLU()


class CifarCNN(nn.Sequential):
    """Three convolutions and one hidden layer."""

    def __init__(self, num_classes: int = 10, input_size: Size = 32) -> None:
        super().__init__(
            *_conv(3, 32), nn.MaxPool2D(2), *_conv(32, 64), nn.MaxPool2D(2), *_conv(64, 64)
        )
        self.add_sublayer("head", Head(trial_width(self, self, input_size), num_classes, [64]))


class DogsCatsCNN(nn.Sequential):
    """Three times convolution, ReLU, BatchNorm, pooling and dropout; then two linear layers."""

    def __init__(self, num_classes: int = 2, input_size: Size = 64) -> None:
        super().__init__(
            *(
                nn.Sequential(
                    *_conv(inputs, outputs),
                    nn.BatchNorm2D(outputs),
                    nn.MaxPool2D(2),
                    nn.Dropout(0.25),
                )
                for inputs, outputs in ((3, 32), (32, 64), (64, 128))
            )
        )
        width = trial_width(self, self, input_size)
        self.add_sublayer("head", Head(width, num_classes, [256], [0.2], relu=False))


class ScenesCNN(nn.Sequential):
    """Six wide convolutions and three hidden layers."""

    def __init__(self, num_classes: int = 6, input_size: Size = 150) -> None:
        super().__init__(
            *_conv(3, 200),
            *_conv(200, 180),
            nn.MaxPool2D(5),
            *_conv(180, 180),
            *_conv(180, 140),
            *_conv(140, 100),
            *_conv(100, 50),
            nn.MaxPool2D(5),
        )
        width = trial_width(self, self, input_size)
        self.add_sublayer("head", Head(width, num_classes, [180, 100, 50], [0, 0, 0.5]))
