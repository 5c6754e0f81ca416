"""Runs and exports as commit 2372a31 saved them, from the drawn pictures in photos.zip.

The probe's file lacks its backbone's 12 MB, which are the published weights and are put back here.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import paddlecls
from paddlecls.arrays import prefixed, read_arrays, under
from paddlecls.models import pretrained_backbone
from paddlecls.models.weights import weights_of
from tests.helpers import photo

STORED = Path(__file__).with_name("format_1")
ANSWERS = json.loads((STORED / "answers.json").read_bytes())
NEW = [photo(number, tint=number) for number in range(3)]


@pytest.fixture
def photos():
    shutil.unpack_archive(STORED / "photos.zip", "photos")  # another Pillow writes other bytes
    return "photos"


def run(kind):
    folder = Path(shutil.copytree(STORED / kind, f"runs/{kind}"))
    if kind == "probe":
        with safe_open(STORED / "probe/model.safetensors", "numpy") as file:
            metadata = file.metadata()
        backbone = weights_of(pretrained_backbone("mobilenet_v3"))
        arrays = read_arrays(STORED / "probe/model.safetensors")[0]
        arrays |= prefixed("weights.network.views.0.backbone.", backbone)
        save_file(arrays, folder / "model.safetensors", metadata)
    return folder


@pytest.mark.parametrize("kind", ANSWERS)
def test_a_run_gives_the_same_answers_and_figures(kind):
    model = paddlecls.load(folder := run(kind))
    np.testing.assert_allclose(model.predict_proba(NEW), ANSWERS[kind], atol=1e-4)
    then, now = json.loads((folder / "metrics.json").read_bytes()), model.evaluate().as_dict()
    for key in ("basis", "count", "correct", "accuracy_interval", "confusion_matrix", "decisions"):
        assert now[key] == then[key]
    assert now["loss"] == pytest.approx(then["loss"])
    saved = paddlecls.load(model.save("again.safetensors"))
    np.testing.assert_allclose(saved.predict_proba(NEW), ANSWERS[kind], atol=1e-4)


@pytest.mark.parametrize("export", ["paddle_export", "onnx_export"])
def test_an_export_gives_the_same_answers_and_knows_its_pictures(export, photos):
    model = paddlecls.load(STORED / export)
    np.testing.assert_allclose(model.predict_proba(NEW), ANSWERS["layers"], atol=1e-4)
    evaluation = model.evaluate(photos)
    assert (evaluation.basis, evaluation.count, evaluation.seen) == ("validation pictures", 12, 24)


def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(photos, cli):
    result = cli("train", photos, "--resume", "--out", run("stopped"))
    assert "Resuming after epoch 2" in result.err
    resumed, unbroken = (
        under("weights.network.", read_arrays(folder / "model.safetensors")[0])
        for folder in (Path("runs/stopped"), STORED / "layers")
    )
    for name, value in unbroken.items():
        np.testing.assert_allclose(resumed[name], value, atol=1e-5)


def test_a_file_whose_second_half_is_blank_is_refused():
    path = run("layers") / "model.safetensors"
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(paddlecls.InputError, match="damaged"):
        paddlecls.load(path)
