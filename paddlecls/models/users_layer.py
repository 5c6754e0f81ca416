"""A user's own Layer, named in a recipe."""

import importlib
import inspect
import os
import runpy
import sys
from typing import Any

from paddle import nn

from paddlecls.config import ModelConfig
from paddlecls.errors import InputError
from paddlecls.models.layers import trial_pass


def users_layer(options: ModelConfig, num_classes: int, shape: tuple[int, int, int]) -> nn.Layer:
    """Import the Layer that a recipe names. Only training does this; loading never does."""
    place, _, name = options.name.rpartition(":")
    try:
        found = runpy.run_path(place) if place.endswith(".py") else _import_from_here(place)
        accepted = inspect.signature(found[name]).parameters
        known = {
            "num_classes": num_classes,
            "input_size": shape[1] if shape[1] == shape[2] else shape[1:],
        }
        layer: nn.Layer = found[name](
            **{k: v for k, v in known.items() if k in accepted}, **options.args
        )
        output_shape = trial_pass(layer, layer, [2, *shape]).shape
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"model.name: {options.name} could not be built and run ({error!r:.300}). "
            "It should be a paddle.nn.Layer that takes num_classes, and input_size if it needs it."
        ) from error
    if output_shape != [2, num_classes]:
        raise InputError(
            f"model.name: {options.name} gives {output_shape[1:]} numbers a picture, "
            f"for {num_classes} classes."
        )
    return layer


def _import_from_here(module: str) -> dict[str, Any]:
    sys.path.append(os.getcwd())
    try:
        return vars(importlib.import_module(module))
    finally:
        sys.path.remove(os.getcwd())
