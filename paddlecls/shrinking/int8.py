"""The int8 ONNX file, made by ONNX Runtime's quantiser and kept only if it is as accurate."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from paddlecls.console import notice
from paddlecls.data.imageset import Split
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.splits import spread_sample
from paddlecls.deploy.export import export_model
from paddlecls.errors import InputError
from paddlecls.inference import costs
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.graphs import ascii_scratch
from paddlecls.parallel import spans

MOST_MEGABYTES = 6.0
MOST_LOST = 0.01  # of accuracy
_CALIBRATED_ON, _CHECKED_ON = 128, 500
# MobileNetV3's first convolutions lose the most by rounding, and hold few of its weights.
_LEFT_IN_FLOAT = (3, 9, 21, 33)


@dataclass(frozen=True)
class Int8:
    """How quantising went. `model` is the file's content, if it is worth keeping."""

    figures: dict[str, Any]
    model: bytes | None = None


def quantise(student: Classifier, data: ScannedSet, timed: np.ndarray) -> Int8:
    """Round as many convolutions as the validation and teaching pictures allow."""
    images = data.images
    training = images.where(Split.TRAIN)
    checks = [
        images.where(Split.VALIDATION),
        training[spread_sample(images.labels[training], _CHECKED_ON, seed=1)],
    ]
    reported = images.where(images.last_split())

    def accuracy(model: Classifier, rows: np.ndarray) -> float:
        answers = [model.outputs(data.scan.pixels(rows[s])).answers for s in spans(len(rows), 256)]
        return float(np.mean(np.concatenate(answers) == images.labels[rows]))

    with ascii_scratch() as scratch, _root_logger_unconfigured():
        try:
            file = export_model(student, "onnx", Path(scratch, "float"))
            importlib.import_module("onnxruntime.quantization")
        except InputError as error:
            return Int8({"kept": False, "reason": str(error)})
        except ImportError as error:
            reason = f"The quantiser can't be imported ({error}). Run: pip install ml_dtypes"
            return Int8({"kept": False, "reason": reason})
        twin = Classifier.load(file, "cpu")
        wanted = [accuracy(twin, rows) - MOST_LOST - 1e-9 for rows in checks]
        sample = data.scan.pixels(training[spread_sample(images.labels[training], _CALIBRATED_ON)])
        notice(f"Quantising to int8, calibrated on {len(sample)} of the pictures.")
        for content in _attempts(file, student.card.preprocess.normalise(sample)):
            model = Classifier(replace(twin.parts, onnx=content))
            if is_close := all(
                accuracy(model, r) >= w for r, w in zip(checks, wanted, strict=True)
            ):
                break
    figures: dict[str, Any] = {
        "accuracy": accuracy(model, reported),
        "float_accuracy": accuracy(twin, reported),
        "megabytes": len(content) / 1e6,
        "ms": costs.milliseconds(model, timed),
        "float_ms": costs.milliseconds(twin, timed),
    }
    if not is_close or figures["float_accuracy"] - figures["accuracy"] > MOST_LOST + 1e-9:
        reason = "It loses more than one point on the held-out or the teaching pictures."
    elif figures["megabytes"] > MOST_MEGABYTES:
        reason = f"It would be {figures['megabytes']:.1f} MB, over {MOST_MEGABYTES:g}."
    else:
        return Int8({"kept": True, **figures}, content)
    return Int8({"kept": False, "reason": reason, **figures})


@contextmanager
def _root_logger_unconfigured() -> Iterator[None]:
    """The quantiser logs through the root logger, which gives one with no handler a lasting one."""
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


class _Calibration:
    """What ONNX Runtime takes as a CalibrationDataReader."""

    def __init__(self, inputs: np.ndarray) -> None:
        self._batches = ({"x": inputs[span]} for span in spans(len(inputs), 8))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def _attempts(file: Path, inputs: np.ndarray) -> Iterator[bytes]:
    """Yield int8 models with more and more of the early convolutions left as they are."""
    import onnx
    import onnxruntime
    from onnxruntime import quantization

    folded, rounded = file.with_name("folded.onnx"), file.with_name("int8.onnx")
    # Fold BatchNorm into Conv. quant_pre_process would, but fails in a Chinese account's Temp.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    proto = onnx.load(folded)
    for number, node in enumerate(proto.graph.node):
        node.name = f"{node.op_type}_{number}"
    onnx.save(proto, folded)
    convolutions = [node.name for node in proto.graph.node if node.op_type == "Conv"]
    # These stay float too, but older quantisers fail unless they have measured them.
    softmaxes = [node.name for node in proto.graph.node if node.op_type == "Softmax"]
    for left in _LEFT_IN_FLOAT:
        quantization.quantize_static(
            folded,
            rounded,
            _Calibration(inputs),
            op_types_to_quantize=["Conv", "Softmax"],
            nodes_to_exclude=convolutions[:left] + softmaxes,
            per_channel=True,
            reduce_range=True,  # without VNNI, a CPU's sums of full 8-bit products overflow
            activation_type=quantization.QuantType.QUInt8,
        )
        yield rounded.read_bytes()
