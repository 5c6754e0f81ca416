"""Weights as plain arrays: reading them from a file, and putting them in a layer."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn

from paddlecls.arrays import Weights, read_arrays, under
from paddlecls.errors import InputError, some
from paddlecls.pickles import unpickle_arrays

# Where a saved model keeps a backbone: as a view, before a frozen network's head, or in a learner.
_IN_A_BACKBONE = re.compile(
    r"(?:(?:second\.)?views\.\d+\.backbone|fixed\.\d\.\d|learner\.0\.\d)\.(.+)"
)


def weights_of(layer: nn.Layer) -> Weights:
    """Return a copy of a layer's parameters and statistics."""
    return {name: tensor.numpy() for name, tensor in layer.state_dict().items()}


def fill(
    layer: nn.Layer, weights: Mapping[str, np.ndarray], origin: object, only_these: bool = False
) -> None:
    """Set every parameter of `layer`, or refuse. (Paddle's own loader only warns.)"""
    state = {n: t for n, t in layer.state_dict().items() if n in weights or not only_these}
    wrong = [n for n, t in state.items() if n not in weights or list(weights[n].shape) != t.shape]
    if wrong:
        raise InputError(
            f"{origin} does not fit this network: {some(wrong)} missing or of another shape. "
            "Check that the weights and model.name belong together."
        )
    place = paddle.framework._current_expected_place()
    for name, tensor in state.items():
        value = weights[name]
        dtype = np.float32 if value.dtype.kind == "f" else value.dtype
        tensor.get_tensor().set(np.asarray(value, dtype, order="C"), place)


def saved_model(path: Path) -> tuple[Path, dict[str, Any]] | None:
    """Return the file and header of a model of ours, if `path` is one or a run with one."""
    file = path / "model.safetensors" if path.is_dir() else path
    if file.suffix != ".safetensors" or not file.is_file():
        return None
    header = read_arrays(file, "seen.")[1]
    return (file, header) if isinstance(header, dict) and "architecture" in header else None


def saved_network(path: Path) -> Weights | None:
    """Return the network's weights in such a model."""
    saved = saved_model(path)
    return under("weights.network.", read_arrays(saved[0])[0]) if saved else None


def read_weights(path: Path, wanted: str = "") -> Weights:
    """Read a .safetensors or .pdparams file. Of a run's model, take the backbone's weights."""
    if (network := saved_network(path)) is not None:
        found = ((_IN_A_BACKBONE.fullmatch(name), value) for name, value in network.items())
        return {name[1]: value for name, value in found if name}
    if not path.is_file():
        raise InputError(
            f"{path} does not exist or is no finished run. "
            "Give a run's folder, or a .safetensors or .pdparams file."
        )
    if path.suffix != ".pdparams":
        return read_arrays(path, wanted)[0]
    try:
        with path.open("rb") as file:
            stored = unpickle_arrays(file)
        values = {n: v[1] if isinstance(v, tuple) else v for n, v in stored.items()}
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is not a plain set of weights ({error}). "
            "Save it with paddle.save(layer.state_dict(), path)."
        ) from error
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
