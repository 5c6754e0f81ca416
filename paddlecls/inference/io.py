"""Saving a model as one file, and opening a model or an export. No file ever names code to run."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml

from paddlecls import registry
from paddlecls.arrays import Weights, prefixed, read_arrays, under, write_arrays
from paddlecls.config import ModelConfig
from paddlecls.errors import InputError
from paddlecls.inference.backends import Backend, layer_backend, open_onnx
from paddlecls.inference.card import Card
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.graphs import PARAMETERS_FILE, PROGRAM_FILE, Graph, Predictor, traced
from paddlecls.runtime import resolve_device

if TYPE_CHECKING:
    from paddlecls.models.scorer import Scorer

MODEL_FILE = "model.safetensors"
SETTINGS_FILE = "inference.yml"
ONNX_FILE = "model.onnx"
CARD_KEY = "paddlecls"


def save_model(
    path: Path, scorer: "Scorer", card: Card, architecture: dict[str, Any]
) -> Classifier:
    """Write the model. A user's own Layer is stored as a graph, to open without their code."""
    from paddlecls.models.weights import weights_of

    arrays = prefixed("weights.", weights_of(scorer))
    if card.has_own_layer:
        with traced(scorer, card.preprocess.shape) as folder:
            graph = Graph.read(folder)
        arrays |= {
            f"graph.{name}": np.frombuffer(data, np.uint8) for name, data in graph._asdict().items()
        }
    write_arrays(path, arrays, {**card.model_dump(mode="json"), "architecture": architecture})
    if card.has_own_layer:
        return replace(_from_graph(path, card, graph), layer=scorer)
    return Classifier(path, card, layer_backend(scorer, card.preprocess.shape), scorer)


def find_model(place: str | os.PathLike[str]) -> Path:
    """Return the file that a run's folder, an export's folder or a file in one stands for."""
    path = Path(place).expanduser()
    if not path.exists():
        raise InputError(
            f"{path} does not exist. Give a run's folder, its {MODEL_FILE}, or an export."
        )
    if path.is_file():
        return (
            path.with_name(SETTINGS_FILE) if path.name in (PROGRAM_FILE, PARAMETERS_FILE) else path
        )
    for name in (MODEL_FILE, SETTINGS_FILE, ONNX_FILE):
        if (path / name).is_file():
            return path / name
    if (path / "config.yaml").is_file():
        raise InputError(
            f"The run {path} has not finished. Finish it: paddlecls train --resume --out {path}"
        )
    if any(path.glob("*.pdparams")):
        return next(path.glob("*.pdparams"))
    raise InputError(f"{path} holds no model. Give a run's folder, its {MODEL_FILE}, or an export.")


def load_model(place: str | os.PathLike[str], device: str = "auto") -> Classifier:
    """Open a run, a model file, or a Paddle or ONNX export."""
    path = find_model(place)
    if path.suffix == ".pdparams":
        raise InputError(
            f"{path} is weights only, with no classes or preprocessing. "
            "Give the run or another export."
        )
    if path.suffix == ".onnx":
        run, metadata = open_onnx(path)
        card = Card.read(json.loads(metadata.get(CARD_KEY, "null")), path)
        return Classifier(path, card, Backend(card.preprocess.shape, lambda: run))
    if path.suffix == ".yml":
        try:
            stored = yaml.safe_load(path.read_bytes())[CARD_KEY]
        except (yaml.YAMLError, KeyError, TypeError):
            stored = None
        return _from_graph(path.parent, Card.read(stored, path), Graph.read(path.parent))

    arrays, header = read_arrays(path)
    card = Card.read(header, path)
    try:
        if header["architecture"]["kind"] == "graph":
            return _from_graph(
                path, card, Graph(*(arrays[f"graph.{name}"].tobytes() for name in Graph._fields))
            )
        resolve_device(device)
        scorer = _rebuild(header["architecture"], card, under("weights.", arrays), path)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r:.200}). Copy it again.") from error
    return Classifier(path, card, layer_backend(scorer, card.preprocess.shape), scorer)


def _from_graph(path: Path, card: Card, graph: Graph) -> Classifier:
    return Classifier(
        path,
        card,
        Backend(card.preprocess.shape, lambda: Predictor.of(graph, path, not card.has_own_layer)),
        graph=graph,
    )


def _rebuild(architecture: dict[str, Any], card: Card, weights: Weights, path: Path) -> "Scorer":
    from paddlecls.models.factory import build_network
    from paddlecls.models.probe import View, empty_probe
    from paddlecls.models.scorer import Scorer
    from paddlecls.models.weights import fill

    classes, size = len(card.classes), card.preprocess.size
    if architecture["kind"] == "probe":
        views = [
            View(name, tuple(sides), tuple(taps)) for name, sides, taps in architecture["views"]
        ]
        network = empty_probe(views, architecture["widths"], classes, size)
    else:
        options = ModelConfig.model_validate(architecture["model"])
        if registry.is_users_layer(options.name):
            raise InputError(f"{path} asks to import {options.name}, which a model may never do.")
        network = build_network(
            options, classes, size, architecture["seed"], starting_weights=False
        )
    scorer = Scorer(network, *weights["references"].shape)
    fill(scorer, weights, path)
    return scorer
