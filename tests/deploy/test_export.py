import importlib.util
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

import paddlecls
from paddlecls import InputError
from paddlecls.deploy import export
from paddlecls.models import MyCNN
from tests.helpers import QUICK, ROOT, photo, python

pytestmark = pytest.mark.usefixtures("no_report")
needs_onnx = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))), reason="no ONNX packages"
)
OWN_LAYER = """
import paddle

class Net(paddle.nn.Layer):
    def __init__(self, num_classes, width):
        super().__init__()
        self.conv, self.out = paddle.nn.Conv2D(3, width, 3), paddle.nn.Linear(width, num_classes)

    def forward(self, x):
        return self.out(self.conv(x).tanh().mean([2, 3]))
"""
KINDS = {
    "dense": (
        "animals",
        {"model.name": "dense_cnn", "data.size": [24, 32], "train.calibrate": True},
    ),
    "attention": ("animals", {"model.name": "attention_cnn", "model.colour": "bgr"}),
    "grey perceptron": ("fashion_mnist", {"model.name": "mlp"}),
    "joined and bagged": (
        "intel_bagged",
        {"model.name": "mobilenet_v3+dinov2_small", "model.bag": 3},
    ),
    "own layer": ("animals", {"model.name": "nets.py:Net", "model.args": {"width": "5"}}),
}


@pytest.fixture
def odd_photos():
    for at, size in enumerate([(400, 200), (37, 301), (1900, 1300)]):
        photo(at, size, tint=at).save(f"odd{at}.jpg")
    return sorted(Path().glob("odd*.jpg"))


def assert_same_answers(model, other, pictures):
    np.testing.assert_allclose(
        other.predict_proba(pictures), model.predict_proba(pictures), atol=1e-3
    )
    assert [(p.label, p.unfamiliar) for p in other.predict(pictures)] == [
        (p.label, p.unfamiliar) for p in model.predict(pictures)
    ]


@needs_onnx
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_reloads_and_exports(photos, odd_photos, kind):
    recipe, overrides = KINDS[kind]
    Path("nets.py").write_text(OWN_LAYER, encoding="utf-8")
    model = paddlecls.train(photos, config=recipe, overrides=QUICK | overrides)
    Path("nets.py").unlink()
    loaded = paddlecls.load(model.path)
    assert_same_answers(model, loaded, odd_photos)
    for form in ("paddle", "onnx"):
        assert_same_answers(
            model, paddlecls.load(paddlecls.export(loaded, f"导出 {form}", form)), odd_photos
        )


@needs_onnx
def test_the_manuals_onnx_example_agrees_with_the_default_model(cli, default_model, odd_photos):
    assert (
        cli("export", "-m", default_model.path, "--format", "onnx", "--out", "shipped").status == 0
    )
    example = re.search(
        r"```python\n(import json.*?)```",
        (ROOT / "docs/deploying.md").read_text("utf-8"),
        re.DOTALL,
    )[1]
    assert len(example.strip().splitlines()) <= 10
    odd_photos[2].rename("photo.jpg")
    alone = "import sys; sys.modules.update(paddle=None, paddlecls=None)\n"
    printed = python(
        "-c",
        alone + example + "print(probabilities[0].tolist())",
        env=os.environ | {"PYTHONUTF8": "1"},
    ).stdout.splitlines()
    np.testing.assert_allclose(
        json.loads(printed[1]), default_model.predict_proba("photo.jpg")[0], atol=1e-3
    )
    assert printed[0].startswith(default_model.predict("photo.jpg")[0].label_names[0])
    assert paddlecls.load("shipped").card.thresholds == default_model.card.thresholds


def test_the_paddle_export_has_paddleclass_layout_and_prints_only_json(
    cli, small_model, odd_photos
):
    paddlecls.export(small_model, "out", "paddle")
    assert sorted(os.listdir("out")) == ["inference.json", "inference.pdiparams", "inference.yml"]
    settings = yaml.safe_load(Path("out/inference.yml").read_bytes())
    assert settings["PostProcess"]["Topk"]["label_list"] == small_model.classes
    assert settings["Global"] == {"model_name": "ResNet18"}  # one that PaddleX knows
    assert (
        cli("infer", "-m", "out", odd_photos[0], "--json").json[0]["label"]
        == small_model.predict(odd_photos[0])[0].label
    )
    assert cli("export", "-m", small_model.path, "--out", "out").refuses("already exists")
    program = Path("out/inference.json")
    program.write_bytes(program.read_bytes().replace(b'"1.softmax"', b'"1.save_combine"'))
    assert cli("infer", "-m", "out", odd_photos[0]).refuses("save_combine")


def test_pdparams_fill_the_plain_layer(small_model):
    import paddle

    network = MyCNN(3, 32)
    assert network.set_state_dict(
        paddle.load(str(paddlecls.export(small_model, "out", "pdparams")))
    ) == ([], [])
    assert np.array_equal(network.head[1].weight, small_model.layer.network.learner.head[1].weight)
    with pytest.raises(InputError, match="weights only"):
        paddlecls.load("out")


def test_an_export_has_the_rights_of_any_new_file(small_model, monkeypatch):
    """On Windows a file keeps the rights of the folder in which it was made."""
    rights = []

    def write(_, folder):
        (folder / "model.pdparams").touch()
        rights.extend(each.stat().st_mode for each in (folder, folder.parent))

    monkeypatch.setitem(export._WRITERS, "pdparams", write)
    paddlecls.export(small_model, "out", "pdparams")
    assert os.listdir() == ["out"]
    Path("usual").mkdir()
    assert set(rights) == {Path("usual").stat().st_mode}


def test_a_wrong_export_is_not_kept(small_model, monkeypatch):
    blunted = paddlecls.load(small_model.path)
    blunted.layer.inverse_temperature.set_value(np.array([0.1], np.float32))
    monkeypatch.setattr(export, "_graph", lambda _, graph=export._graph: graph(blunted))
    with pytest.raises(InputError, match="answers differently"):
        paddlecls.export(small_model, "out", "paddle")
    assert os.listdir() == []
