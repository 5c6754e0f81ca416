"""Optimisers, learning-rate schedules and the moving average of the weights."""

import math
from contextlib import AbstractContextManager, nullcontext

import paddle
from paddle import Tensor, nn

from paddlecls.config import TrainConfig
from paddlecls.console import warn
from paddlecls.models.backbones.base import Backbone


def build_optimizer(learner: nn.Layer, options: TrainConfig) -> paddle.optimizer.Optimizer:
    """Return the recipe's optimiser over every parameter that is not frozen."""
    for layer in learner.sublayers():
        for parameter in layer.parameters() if isinstance(layer, Backbone) else ():
            parameter.optimize_attr["learning_rate"] = options.backbone_rate
    learning = [parameter for parameter in learner.parameters() if not parameter.stop_gradient]
    common = {"learning_rate": options.learning_rate, "parameters": learning}
    if options.optimizer == "adamw":
        decayed = {parameter.name for parameter in learning if parameter.ndim > 1}
        return paddle.optimizer.AdamW(
            **common, weight_decay=options.weight_decay, apply_decay_param_fun=decayed.__contains__
        )
    kinds = {
        "sgd": paddle.optimizer.SGD,
        "momentum": paddle.optimizer.Momentum,
        "adam": paddle.optimizer.Adam,
    }
    return kinds[options.optimizer](**common, weight_decay=options.weight_decay or None)


def learning_rate(options: TrainConfig, step: int, steps_per_epoch: int) -> float:
    """Return the rate for a step, counted from 0. It has no state, so resuming needs none."""
    steps = options.epochs * steps_per_epoch
    rising = round(options.warmup * steps)
    if step < rising:
        return options.learning_rate * (step + 1) / rising
    if options.schedule == "cosine":
        return (
            options.learning_rate * (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
        )
    if options.schedule == "step":
        return options.learning_rate * 0.1 ** int(step / steps_per_epoch / options.step_epochs)
    return options.learning_rate


class Precision:
    """Mixed precision, as `train.precision` asks for it. Weights always stay in float32."""

    def __init__(self, wanted: str, device: str) -> None:
        self._is_mixed, self._dtype = wanted.endswith("16"), wanted
        if self._is_mixed and device == "cpu":
            warn(f"Paddle has {wanted} mixed precision only on a GPU, so this trains in float32.")
            self._is_mixed = False
        # Small gradients would vanish in float16. bfloat16 has float32's range.
        self.scaler = paddle.amp.GradScaler(enable=self._is_mixed and wanted == "float16")

    def casting(self) -> AbstractContextManager[None]:
        """Return the context for a forward pass."""
        return paddle.amp.auto_cast(dtype=self._dtype) if self._is_mixed else nullcontext()

    def backward(self, loss: Tensor) -> None:
        """Leave the gradients of `loss` on the parameters."""
        self.scaler.scale(loss).backward()

    def step(self, optimizer: paddle.optimizer.Optimizer) -> None:
        """Move the weights, unless a gradient overflowed."""
        self.scaler.step(optimizer)
        self.scaler.update()


class Average:
    """A moving average of a layer's weights and statistics. A decay of 0 keeps nothing."""

    def __init__(self, layer: nn.Layer, decay: float) -> None:
        self._decay = decay
        self._live: dict[str, Tensor] = dict(layer.state_dict()) if decay else {}
        self.weights = {name: tensor.detach().clone() for name, tensor in self._live.items()}

    def update(self, step: int) -> None:
        """Move towards the present weights; quickly at first, to forget the random start."""
        share = 1 - min(self._decay, (1 + step) / (10 + step))
        for name, mean in self.weights.items():
            self.weights[name] = mean + (self._live[name].detach() - mean) * share

    def swap(self) -> None:
        """Exchange the layer's weights with the average."""
        for name, tensor in self._live.items():
            mean, self.weights[name] = self.weights[name], tensor.detach().clone()
            tensor.set_value(mean)
