"""A model as arrays and plain values, and its files. No file ever names code to run."""

import base64
import json
import os
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from paddlecls.arrays import Weights, prefixed, read_arrays, under
from paddlecls.data.fingerprints import Fingerprints, Role
from paddlecls.errors import InputError
from paddlecls.inference.backends import Backend, graph_backend, open_onnx
from paddlecls.inference.card import Card
from paddlecls.inference.graphs import PARAMETERS_FILE, PROGRAM_FILE, Graph
from paddlecls.runs import MODEL_FILE
from paddlecls.runtime import resolve_device, using_paddle

if TYPE_CHECKING:
    from paddlecls.models.scorer import Scorer

SETTINGS_FILE = "inference.yml"
ONNX_FILE = "model.onnx"
CARD_KEY = "paddlecls"
_MOST_FINGERPRINTS_IN_TEXT = 20_000


@dataclass(frozen=True)
class Parts:
    """What a Classifier is made of. `layer` or `graph`, or both, are there unless it is ONNX."""

    card: Card
    architecture: dict[str, Any]
    fingerprints: Fingerprints | None
    device: str = "cpu"
    layer: "Scorer | None" = None  # normalised pictures to [probabilities, familiarity, features]
    graph: Graph | None = None
    weights: Weights | None = None  # those of a graph, by the names that its Layer gave them
    onnx: bytes | None = None

    def backend(self, origin: object) -> Backend:
        """Return a new way to run it."""
        shape = self.card.preprocess.shape
        if self.graph:
            return graph_backend(
                self.graph, shape, origin, not self.card.has_own_layer, self.device
            )
        if self.layer:
            from paddlecls.inference.stages import scorer_backend

            return scorer_backend(self.layer, shape, self.device)
        run = open_onnx(self.onnx or b"", origin, self.device)[0]
        return Backend(shape, lambda: run)

    def named_weights(self) -> Weights:
        """Return the Scorer's arrays. An export has none."""
        if not self.layer:
            return self.weights or {}
        from paddlecls.models.weights import weights_of

        return weights_of(self.layer)

    def stored(self) -> tuple[Weights, dict[str, Any]]:
        """Return the arrays and the header of the model file."""
        weights = self.named_weights()
        arrays = prefixed("weights.", {name: _halved(value) for name, value in weights.items()})
        files = {"onnx": self.onnx} | prefixed("graph.", self.graph._asdict() if self.graph else {})
        arrays |= {name: np.frombuffer(data, np.uint8) for name, data in files.items() if data}
        if self.fingerprints:
            arrays |= prefixed("seen.", self.fingerprints._asdict())
        return arrays, {**self.card.stored(), "architecture": self.architecture}

    @classmethod
    def restored(cls, arrays: Weights, header: Any, origin: object, device: str) -> "Parts":
        """Undo `stored`, for any format up to today's."""
        card = Card.read(header, origin)
        try:
            weights = _upgraded(under("weights.", arrays), header, origin)
            parts = cls(card, header["architecture"], _fingerprints(header, under("seen.", arrays)))
            if parts.architecture["kind"] == "onnx":
                return replace(parts, onnx=arrays["onnx"].tobytes(), device=device)
            parts = replace(parts, device=resolve_device(device))
            if parts.architecture["kind"] == "graph":
                graph = Graph(*(arrays[f"graph.{name}"].tobytes() for name in Graph._fields))
                return replace(
                    parts,
                    graph=graph,
                    weights={
                        n: v.astype(np.float32) if v.dtype == np.float16 else v
                        for n, v in weights.items()
                    },
                )
            from paddlecls.models.factory import rebuild

            with using_paddle(parts.device):
                size = card.preprocess.size
                layer = rebuild(parts.architecture, card.task, size, weights, origin)
            return replace(parts, layer=layer)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{origin} is damaged ({error!r:.200}). Copy it again.") from error

    def portable_card(self) -> dict[str, Any]:
        """Return the card for an export, with the fingerprints in it unless they are too many."""
        card = self.card.stored()
        if self.fingerprints and len(self.fingerprints.digests) <= _MOST_FINGERPRINTS_IN_TEXT:
            packed = zlib.compress(safetensors.save(self.fingerprints._asdict()))
            card["fingerprints"] = base64.b64encode(packed).decode()
        return card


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


def read_model(path: Path, device: str) -> Parts:
    """Read a model file, an ONNX file or a Paddle export's settings file."""
    if path.suffix == ".pdparams":
        raise InputError(
            f"{path} is weights only, with no classes or preprocessing. "
            "Give the run or another export."
        )
    if path.suffix == ".onnx":
        kind, files = "onnx", {"onnx": path.read_bytes()}
        card = json.loads(open_onnx(files["onnx"], path, device)[1].get(CARD_KEY, "null"))
        _check_onnx(files["onnx"], card, path)
    elif path.suffix == ".yml":
        kind, graph = "graph", Graph.read(path.parent)
        files = {f"graph.{name}": data for name, data in graph._asdict().items()}
        try:
            card = yaml.load(path.read_bytes(), yaml.CSafeLoader)[CARD_KEY]
            checksum = card.get("parameters_crc32")
        except (yaml.YAMLError, KeyError, TypeError, AttributeError):
            card = checksum = None
        if checksum not in (None, zlib.crc32(graph.parameters)):
            raise InputError(f"{path.with_name(PARAMETERS_FILE)} is damaged. Copy it again.")
    else:
        return Parts.restored(*read_arrays(path), path, device)
    arrays = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
    header = {**card, "architecture": {"kind": kind}} if isinstance(card, dict) else None
    return Parts.restored(arrays, header, path, device)


def _check_onnx(content: bytes, card: Any, path: Path) -> None:
    """A file that another tool has rewritten has its card elsewhere, and can't be checked."""
    size = card.get("body_bytes", 0) if isinstance(card, dict) else 0
    is_as_written = size and CARD_KEY.encode() in content[size : size + 24]
    if is_as_written and zlib.crc32(memoryview(content)[:size]) != card.get("body_crc32"):
        raise InputError(f"{path} is damaged: its checksum is wrong. Copy it again.")


def _halved(values: np.ndarray) -> np.ndarray:
    """Store in half precision whatever loses nothing by it."""
    if values.dtype != np.float32 or values.size < 1024:
        return values
    # Half precision leaves these bits of a float clear; most arrays fail at the first few values.
    if (values.ravel()[:64].view(np.uint32) & 0x1FFF).any():
        return values
    with np.errstate(over="ignore"):
        half = values.astype(np.float16)
    return half if np.array_equal(half, values) else values


def _upgraded(weights: Weights, header: dict[str, Any], origin: object) -> Weights:
    if header["format_version"] == 1 and "sharpness" in weights:
        if not weights["sharpness"].all():  # format 1 has no checksum, and ends with this number
            raise InputError(f"{origin} is damaged: its end is blank. Copy it again.")
        weights["inverse_temperature"] = weights.pop("sharpness")
        weights["offsets"] = np.zeros(len(header["classes"]), np.float32)
    return weights


def _fingerprints(header: dict[str, Any], arrays: Weights) -> Fingerprints | None:
    if header["format_version"] == 1:
        keys = {Role.TRAINED: "trained_digests", Role.TUNED: "choosing_digests"}
        digests = [np.frombuffer(base64.b64decode(header.get(k, "")), "<u8") for k in keys.values()]
        roles = np.repeat(np.array(list(keys), np.uint8), list(map(len, digests)))
        return Fingerprints(np.concatenate(digests), roles)
    if "fingerprints" in header:
        try:
            arrays = safetensors.load(zlib.decompress(base64.b64decode(header["fingerprints"])))
        except (zlib.error, SafetensorError) as error:
            raise ValueError(error) from error
    return Fingerprints(**arrays) if arrays else None
