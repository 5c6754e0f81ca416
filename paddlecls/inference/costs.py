"""What a model costs: its parameters, its bytes, and its time a picture."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from paddlecls.arrays import under
from paddlecls.inference import pir
from paddlecls.inference.backends import parameter_count
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.graphs import PARAMETERS_FILE, PROGRAM_FILE
from paddlecls.inference.io import SETTINGS_FILE

MOST_TIMED = 40  # pictures; a model of two stages is slower on some than on others
MANY = 10_000  # pictures to expect, for which any backend compiles its network
_LEAST_ROUNDS, _MOST_ROUNDS, _ENOUGH_SECONDS = 2, 10, 1.5


def count_parameters(model: Classifier) -> int | None:
    """Count as paddle.summary does. An export's count takes in all of its constants."""
    parts = model.parts
    if parts.layer:
        return parameter_count(parts.layer)
    if parts.graph:
        arrays = under("network.", parts.named_weights()) or pir.parameters(
            pir.operations(parts.graph.program), parts.graph.parameters
        )
        return sum(each.size for each in arrays.values())
    try:
        import onnx
    except ImportError:  # ONNX Runtime alone runs a model, but can't list its arrays
        return None
    constants = onnx.load_from_string(parts.onnx or b"").graph.initializer
    return sum(math.prod(each.dims) for each in constants)


def megabytes(path: Path) -> float:
    """Return the size of a model's file, or of a Paddle export's three."""
    names = (SETTINGS_FILE, PROGRAM_FILE, PARAMETERS_FILE)
    files = [path / name for name in names] if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files) / 1e6


def milliseconds(model: Classifier, pixels: np.ndarray) -> float:
    """Return the mean time for pictures that come one at a time, already decoded and resized."""
    model.backend.expect(MANY)
    return time_singly(model.outputs, pixels)


def time_singly(run: Callable[[np.ndarray], object], inputs: np.ndarray) -> float:
    """Each input counts at its best of a few rounds, which drops warming up and interruptions."""
    best, spent = np.full(len(inputs), np.inf), 0.0
    for turn in range(_MOST_ROUNDS):
        if turn >= _LEAST_ROUNDS and spent > _ENOUGH_SECONDS:
            break
        for at in range(len(inputs)):
            start = time.perf_counter()
            run(inputs[at : at + 1])
            seconds = time.perf_counter() - start
            best[at], spent = min(best[at], seconds), spent + seconds
    return float(1000 * best.mean())
