"""Small layers that several networks share, and the trial pass that sizes a linear layer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest

import numpy as np
import paddle
from paddle import Tensor, nn
from PIL import Image

from paddlecls.errors import InputError

Size = int | tuple[int, int]


def height_and_width(size: Size) -> tuple[int, int]:
    """Accept a square's side wherever a height and width are wanted."""
    return (size, size) if isinstance(size, int) else (size[0], size[1])


@contextmanager
def evaluating(layer: nn.Layer) -> Iterator[None]:
    """Switch off dropout, BatchNorm's learning and gradients, then restore each as it was."""
    modes = [(each, each.training) for each in layer.sublayers(include_self=True)]
    for each, _ in modes:
        each.training = False
    try:
        with paddle.no_grad():
            yield
    finally:
        for each, was_training in modes:
            each.training = was_training


def trial_pass(owner: nn.Layer, run: Callable[[Tensor], Tensor], shape: Sequence[int]) -> Tensor:
    """Pass blank pictures through `run`, which uses the layers of `owner` and changes none."""

    def check_fit(layer: nn.Layer, inputs: tuple[Tensor]) -> None:
        # Paddle hangs, rather than fails, on a map that is smaller than a kernel.
        kernel, padding = (
            (layer._kernel_size, layer._padding)
            if isinstance(layer, nn.Conv2D)
            else (layer.ksize, layer.padding)
        )
        if isinstance(padding, int) and (np.add(inputs[0].shape[2:], 2 * padding) < kernel).any():
            raise InputError(
                f"{shape[2]}×{shape[3]} pixels is too small for this network. Raise data.size."
            )

    sliding = [layer for layer in owner.sublayers() if isinstance(layer, nn.Conv2D | nn.MaxPool2D)]
    hooks = [layer.register_forward_pre_hook(check_fit) for layer in sliding]
    try:
        with evaluating(owner):
            return run(paddle.zeros(shape))
    finally:
        for hook in hooks:
            hook.remove()


def trial_width(owner: nn.Layer, features: Callable[[Tensor], Tensor], input_size: Size) -> int:
    """Count the numbers that `features` makes of one picture."""
    return int(trial_pass(owner, features, [1, 3, *height_and_width(input_size)]).size)


def unit_length(x: Tensor) -> Tensor:
    """Scale each row to length one."""
    return x * paddle.rsqrt((x * x).sum(1, keepdim=True) + 1e-12)


class Head(nn.Sequential):
    """Flatten; for each hidden width a linear layer, ReLU and perhaps dropout; a linear layer."""

    def __init__(
        self,
        width: int,
        num_classes: int,
        hidden: Sequence[int] = (),
        dropout: Sequence[float] = (),
        relu: bool = True,
    ) -> None:
        layers: list[nn.Layer] = [nn.Flatten()]
        for units, share in zip_longest(hidden, dropout):
            layers.append(nn.Linear(width, units))
            layers += [nn.ReLU()] * relu + ([nn.Dropout(share)] if share else [])
            width = units
        super().__init__(*layers, nn.Linear(width, num_classes))


class Bag(nn.LayerList):
    """Members whose probabilities are averaged. Like any classifier it returns logits."""

    def forward(self, x: Tensor) -> Tensor:
        total = paddle.add_n([nn.functional.softmax(member(x)) for member in self])
        return paddle.log(total / len(self) + 1e-30)


class Recolour(nn.Conv2D):
    """RGB to 'grey' or 'bgr', as a fixed convolution, so that every model takes RGB."""

    def __init__(self, colour: str) -> None:
        mix = np.array([[0.299, 0.587, 0.114]]) if colour == "grey" else np.eye(3)[::-1]
        super().__init__(3, len(mix), 1, bias_attr=False)
        self.weight.set_value(mix[:, :, None, None].astype(np.float32))
        self.weight.stop_gradient = True


def resize_matrix(old: int, new: int, method: Image.Resampling) -> np.ndarray:
    """Return the (new, old) matrix that resizes one axis as Pillow does."""
    return np.array(Image.fromarray(np.eye(old, dtype=np.float32)).resize((old, new), method))


class Resize(nn.Layer):
    """Antialiased resizing as two matrix products, which every export format computes alike."""

    def __init__(self, old: tuple[int, int], new: tuple[int, int]) -> None:
        super().__init__()
        for name, before, after in zip(("rows", "columns"), old, new, strict=True):
            matrix = resize_matrix(before, after, Image.Resampling.BILINEAR)
            self.register_buffer(name, paddle.to_tensor(np.ascontiguousarray(matrix.T)))

    def forward(self, x: Tensor) -> Tensor:
        narrow = paddle.matmul(x, self.columns).transpose([0, 1, 3, 2])
        return paddle.matmul(narrow, self.rows).transpose([0, 1, 3, 2])
