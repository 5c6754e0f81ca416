"""Exports, each checked from picture files to probabilities before it gets its name."""

import json
import pickle
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml

from paddlecls.arrays import under
from paddlecls.console import notice
from paddlecls.data.decoding import Picture
from paddlecls.data.sample import CLASSES, draw_animal
from paddlecls.errors import InputError, suggest
from paddlecls.files import new_folder, write_text
from paddlecls.inference.backends import Backend, layer_backend, onnx_is_missing
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.graphs import Graph, trace
from paddlecls.inference.io import CARD_KEY, ONNX_FILE, SETTINGS_FILE
from paddlecls.runs import MODEL_FILE, Run, check_vacant
from paddlecls.runtime import start_paddle

TOLERANCE = 1e-3
OUTPUT_NAMES = ("probabilities", "familiarity", "features")
_WEIGHTS_FILE = "model.pdparams"
# PaddleX opens only models that it knows by name. The name picks its plain classifier, no network.
_PADDLEX_NAME = "ResNet18"
_ODD_SHAPES = ((301, 157), (97, 403), (1333, 1001))
_MOST_OWN_PICTURES = 8


def export_model(model: Classifier, kind: str, out: Path) -> Path:
    """Write an export into the new folder `out`, and return what to hand to `load`."""
    if kind not in _WRITERS:
        raise InputError(f"There is no format '{kind}'. {suggest(kind, _WRITERS)}")
    check_vacant(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile's folder: on Windows, files made there stay readable by their owner alone.
    scratch = new_folder(out.absolute().parent / ".export")
    try:
        folder = scratch / "export"
        folder.mkdir()
        if exported := _WRITERS[kind](model, folder):
            _verify(model, exported, _trial_pictures(model, scratch))
        out.mkdir(exist_ok=True)
        for file in sorted(folder.iterdir()):
            shutil.move(file, out / file.name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return {"paddle": out, "onnx": out / ONNX_FILE, "pdparams": out / _WEIGHTS_FILE}[kind]


def _write_paddle(model: Classifier, folder: Path) -> Classifier:
    graph = _graph(model)
    graph.write(folder)
    preprocess = model.card.preprocess
    # `Global`, `PreProcess` and `PostProcess` are what PaddleX and PaddleClas read.
    resize = {"size": list(preprocess.size[::-1]), "interpolation": "bilinear", "backend": "pil"}
    normalise = {
        "scale": 1 / 255,
        "mean": list(preprocess.mean),
        "std": list(preprocess.std),
        "order": "",
        "channel_num": 3,
    }
    settings = {
        "Global": {"model_name": _PADDLEX_NAME},
        "PreProcess": {
            "transform_ops": [
                {"ResizeImage": resize},
                {"NormalizeImage": normalise},
                {"ToCHWImage": None},
            ]
        },
        "PostProcess": {
            "Topk": {"topk": min(5, len(model.classes)), "label_list": list(model.card.classes)}
        },
        CARD_KEY: model.parts.portable_card() | {"parameters_crc32": zlib.crc32(graph.parameters)},
    }
    write_text(
        folder / SETTINGS_FILE,
        yaml.dump(settings, Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False),
    )
    return Classifier.load(folder, model.device)


def _write_onnx(model: Classifier, folder: Path) -> Classifier:
    try:
        import onnx
    except ImportError as error:
        raise onnx_is_missing(error) from error
    from paddlecls.deploy.to_onnx import to_onnx

    proto = to_onnx(_graph(model), OUTPUT_NAMES)
    body, tail = proto.SerializeToString(), onnx.ModelProto()
    checked = {"body_bytes": len(body), "body_crc32": zlib.crc32(body)}
    onnx.helper.set_model_props(tail, {CARD_KEY: json.dumps(model.parts.portable_card() | checked)})
    (folder / ONNX_FILE).write_bytes(body + tail.SerializeToString())  # protobuf merges the two
    return Classifier.load(folder / ONNX_FILE, "cpu")


def _write_pdparams(model: Classifier, folder: Path) -> None:
    """Write the network's weights under the names that its own Layer gives them."""
    if not (weights := under("network.", model.parts.named_weights())):
        raise InputError(f"{model.path} is an export. Weights come from the run's {MODEL_FILE}.")
    start_paddle()
    from paddlecls.models.weights import read_weights

    if all(name.startswith("learner.") for name in weights):
        weights = under("learner.", weights)
    with (folder / _WEIGHTS_FILE).open("wb") as file:
        pickle.dump(weights, file, protocol=4)  # what paddle.save writes
    read_back = read_weights(folder / _WEIGHTS_FILE)
    if not all(np.array_equal(value, read_back.get(name)) for name, value in weights.items()):  # type: ignore[arg-type]
        raise InputError(
            "The weights did not read back as they were written, so nothing was exported."
        )
    notice(f"Checked that all {len(weights)} arrays read back exactly.")


_WRITERS: dict[str, Callable[[Classifier, Path], Classifier | None]] = {
    "paddle": _write_paddle,
    "onnx": _write_onnx,
    "pdparams": _write_pdparams,
}


def _graph(model: Classifier) -> Graph:
    if model.parts.graph:
        return model.parts.graph
    if model.layer is None:
        raise InputError(
            f"{model.path} cannot be converted further. Export from the run's {MODEL_FILE}."
        )
    return trace(model.layer, model.card.preprocess.shape, model.device)


def _trial_pictures(model: Classifier, folder: Path) -> list[Picture]:
    """Return drawn files of odd shapes, and the run's least certain pictures."""
    paths = [folder / f"{at}.jpg" for at in range(len(_ODD_SHAPES))]
    for path, name, shape in zip(paths, CLASSES, _ODD_SHAPES, strict=False):
        draw_animal(name, 0).resize(shape).save(path)
    try:
        predictions = Run.holding(model.path).evaluation().predictions
        paths += [
            Path(predictions.names[row])
            for row in np.argsort(predictions.top_scores[:, 0])[:_MOST_OWN_PICTURES]
        ]
    except InputError:  # the model has been moved on its own
        pass
    return [Picture(str(path)) for path in paths if path.is_file()]


def _verify(model: Classifier, exported: Classifier, pictures: list[Picture]) -> None:
    backend = model.backend
    if model.layer is not None:  # a fresh backend runs the Layer itself, not a graph traced from it
        backend = layer_backend(model.layer, model.card.preprocess.shape, model.device)

    def outputs(classifier: Classifier, run: Backend, some: list[Picture]) -> list[np.ndarray]:
        preprocess = classifier.card.preprocess
        return run(preprocess.normalise(np.stack([preprocess.pixels(each) for each in some])))[:2]

    differences = [
        np.abs(ours - theirs).max()
        for some in (pictures, pictures[:1])
        for ours, theirs in zip(
            outputs(model, backend, some), outputs(exported, exported.backend, some), strict=True
        )
    ]
    worst = float(np.max(differences))
    if not worst <= TOLERANCE or exported.card != model.card:
        raise InputError(
            f"The export answers differently from the model (by {worst:.2g}), "
            "so it was not kept. Try another --format."
        )
    notice(
        f"Checked on {len(pictures)} picture files: "
        f"the largest difference from the model is {worst:.1g}."
    )
