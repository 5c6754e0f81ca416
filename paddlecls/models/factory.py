"""From a recipe's `model` section or a saved model's architecture to a network."""

import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls import registry
from paddlecls.arrays import Weights
from paddlecls.config import ModelConfig
from paddlecls.console import notice
from paddlecls.errors import InputError
from paddlecls.models.backbones.pretrained import pretrained_backbone, untrained_backbone
from paddlecls.models.layers import Bag, Head, Recolour, trial_width
from paddlecls.models.probe import empty_probe
from paddlecls.models.scorer import Scorer
from paddlecls.models.users_layer import users_layer
from paddlecls.models.weights import fill, read_weights, saved_model, saved_network
from paddlecls.tasks import Task


class Joined(nn.LayerList):
    """Backbones side by side, their feature maps pooled or flattened into one vector."""

    def __init__(self, backbones: list[nn.Layer], pool: bool) -> None:
        super().__init__(backbones)
        self.pool = pool

    def forward(self, x: Tensor) -> Tensor:
        maps = [backbone(x) for backbone in self]
        if self.pool:
            maps = [nn.functional.adaptive_avg_pool2d(each, 1) for each in maps]
        return paddle.concat([each.flatten(1) for each in maps], axis=1)


class Network(nn.Layer):
    """A part that never learns, whose output can be computed once, and then the part that does."""

    def __init__(self, fixed: list[nn.Layer], members: list[nn.Layer]) -> None:
        super().__init__()
        self.fixed = nn.Sequential(*fixed)
        self.learner = Bag(members) if len(members) > 1 else members[0]

    @property
    def members(self) -> list[nn.Layer]:
        """The bag's members, or the one learner."""
        return list(self.learner) if isinstance(self.learner, Bag) else [self.learner]

    def forward(self, x: Tensor) -> Tensor:
        return self.learner(self.fixed(x))


def build_network(
    options: ModelConfig,
    num_classes: int,
    size: tuple[int, int],
    seed: int,
    starting_weights: bool = True,
    layer: nn.Layer | None = None,
    classes: Sequence[str] = (),
) -> Network:
    """Build the network. Without `starting_weights` no file is read: a saved model fills it."""
    saved = saved_model(Path(options.weights)) if options.weights and starting_weights else None
    if saved and saved[1]["architecture"]["kind"] != "probe":
        network = build_network(options, num_classes, size, seed, False, layer)
        _start_from(network, saved[0], list(classes), saved[1]["classes"])
        return network
    fixed: list[nn.Layer] = [] if options.colour == "rgb" else [Recolour(options.colour)]
    channels = 1 if options.colour == "grey" else 3
    # Python promises this sequence for good, and saved widths rest on it.
    rng = random.Random(seed)

    def head(width: int) -> Head:
        hidden = [
            units
            if isinstance(units, int)
            else units[0] + int(rng.random() * (units[1] - units[0] + 1))
            for units in options.hidden
        ]
        layers = Head(width, num_classes, hidden, options.dropout, options.activation == "relu")
        return _initialised(layers, options.init)

    def member() -> nn.Layer:
        if registry.backbones_in(options.name):
            body = _backbones(options, size, starting_weights)
            return nn.Sequential(body, head(trial_width(body, body, size)))
        if options.name == "mlp":
            built: nn.Layer = head(channels * size[0] * size[1])
        elif registry.is_users_layer(options.name):
            built = users_layer(options, num_classes, (channels, *size), layer)
            built = _initialised(built, options.init)
        else:
            built = registry.layer_class(registry.NETWORKS[options.name])(num_classes, size)
            built = _initialised(built, options.init)
        if options.weights and starting_weights:
            fill(built, read_weights(Path(options.weights)), options.weights)
        return built

    if channels == 1 and not (options.name == "mlp" or registry.is_users_layer(options.name)):
        raise InputError(
            f"{options.name} takes three channels. Remove model.colour: "
            "grey pictures work as they are."
        )
    if options.freeze < 1:
        return Network(fixed, [member() for _ in range(options.bag)])
    body = _backbones(options, size, starting_weights)
    width = trial_width(body, body, size)
    return Network([*fixed, body], [head(width) for _ in range(options.bag)])


def rebuild(
    architecture: dict[str, Any],
    task: Task,
    size: tuple[int, int],
    weights: Weights,
    origin: object,
) -> Scorer:
    """Build a saved model's network, and fill it."""
    if architecture["kind"] == "probe":
        network = empty_probe(architecture, task, size)
    else:
        options = ModelConfig.model_validate(architecture["model"])
        if registry.is_users_layer(options.name):
            raise InputError(f"{origin} asks to import {options.name}, which a model may never do.")
        seed = architecture["seed"]
        network = build_network(options, len(task.classes), size, seed, starting_weights=False)
    scorer = Scorer(network, task, *weights["references"].shape)
    fill(scorer, weights, origin)
    return scorer


def _start_from(network: Network, file: Path, classes: list[str], saved_classes: list[str]) -> None:
    """Take a run's weights, whichever part was frozen then. Other classes get a new last layer."""
    saved = saved_network(file) or {}
    state = network.state_dict()
    by_role = dict(zip(_roles(list(saved)), saved.values(), strict=True))
    roles = dict(zip(state, _roles(list(state)), strict=True))
    weights = {name: by_role[role] for name, role in roles.items() if role in by_role}
    for name in state:
        old, new = list(weights[name].shape) if name in weights else None, state[name].shape
        is_last = old == [*new[:-1], len(saved_classes)] and new[-1] == len(classes)
        if (is_last and classes != saved_classes) or roles[name] == "colour":
            weights[name] = state[name].numpy()
    fill(network, weights, file)
    if classes != saved_classes:
        notice(f"{file} has other classes, so its last layer starts anew.")


def _roles(names: list[str]) -> list[str]:
    """Name a Network's weights as if no backbone were frozen."""
    roles = [re.sub(r"^fixed\.\d\.(?=\d)", "learner.0.", name) for name in names]
    if roles != names:
        roles = [
            role if role != name else name.replace("learner.", "learner.1.", 1)
            for name, role in zip(names, roles, strict=True)
        ]
    return ["colour" if role.startswith("fixed.") else role for role in roles]


def _backbones(options: ModelConfig, size: tuple[int, int], starting_weights: bool) -> Joined:
    backbones: list[nn.Layer] = []
    for name in registry.backbones_in(options.name):
        if starting_weights and (options.pretrained or options.weights):
            backbone = pretrained_backbone(
                name, size, Path(options.weights) if options.weights else None
            )
        else:
            backbone = untrained_backbone(name, size)
        backbone.freeze(options.freeze)
        backbones.append(backbone)
    return Joined(backbones, options.pool)


def _initialised(network: nn.Layer, style: str) -> Any:
    """Start convolutions and linear layers as Keras or PyTorch would."""
    if style == "zero":  # so that a new head's noise does not disturb pretrained layers
        last = [layer for layer in network.sublayers() if isinstance(layer, nn.Linear)][-1:]
        for layer in last:
            layer.weight.set_value(paddle.zeros_like(layer.weight))
    if style in ("paddle", "zero"):
        return network
    for layer in network.sublayers(include_self=True):
        if not isinstance(layer, nn.Linear | nn.Conv2D):
            continue
        shape = layer.weight.shape
        inputs, outputs = shape if len(shape) == 2 else np.prod(shape[2:]) * np.array(shape[1::-1])
        bound = float((6 / (inputs + outputs) if style == "keras" else 1 / inputs) ** 0.5)
        layer.weight.set_value(paddle.uniform(shape, min=-bound, max=bound))
        if style == "torch" and layer.bias is not None:
            layer.bias.set_value(paddle.uniform(layer.bias.shape, min=-bound, max=bound))
    return network
