"""A user's own Layer, named in a recipe or given from Python."""

import copy
import importlib
import inspect
import os
import runpy
import sys
import textwrap
from typing import Any

from paddle import nn
from paddle.utils import unique_name

from paddlecls.config import ModelConfig
from paddlecls.errors import InputError
from paddlecls.models.layers import trial_pass


def users_layer(
    options: ModelConfig, num_classes: int, shape: tuple[int, int, int], given: nn.Layer | None
) -> nn.Layer:
    """Copy the Layer that was `given`, or import the recipe's. Loading a model never does this."""
    try:
        layer = _imported(options, num_classes, shape) if given is None else _copied(given)
        output_shape = trial_pass(layer, layer, [2, *shape]).shape
    except Exception as error:  # the user's code may raise anything
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 400)
        raise InputError(
            f"model.name: {options.name} could not be built and run on {shape[1]}×{shape[2]} "
            f"pixels ({cause}). It should be a paddle.nn.Layer that takes num_classes, "
            "and input_size if it needs it. data.size sets the pixels."
        ) from error
    if output_shape != [2, num_classes]:
        raise InputError(
            f"model.name: {options.name} gives {output_shape[1:]} numbers a picture, "
            f"for {num_classes} classes."
        )
    return layer


def _copied(given: nn.Layer) -> nn.Layer:
    layer = copy.deepcopy(given)
    for parameter in layer.parameters():  # so that a checkpoint fits the next process's copy too
        parameter.name = unique_name.generate("given")
    return layer


def _imported(options: ModelConfig, num_classes: int, shape: tuple[int, int, int]) -> nn.Layer:
    place, _, name = options.name.rpartition(":")
    found = runpy.run_path(place) if place.endswith(".py") else _import_from_here(place)
    accepted = inspect.signature(found[name]).parameters
    known = {
        "num_classes": num_classes,
        "input_size": shape[1] if shape[1] == shape[2] else shape[1:],
    }
    return found[name](**{k: v for k, v in known.items() if k in accepted}, **options.args)


def _import_from_here(module: str) -> dict[str, Any]:
    sys.path.append(os.getcwd())
    try:
        return vars(importlib.import_module(module))
    finally:
        sys.path.remove(os.getcwd())
