import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import paddlecls
from paddlecls import InputError, registry
from paddlecls.arrays import read_arrays, write_arrays
from paddlecls.config import ModelConfig
from paddlecls.inference.backends import layer_backend
from paddlecls.inference.explain import heat
from paddlecls.models.factory import build_network
from paddlecls.tasks import Task
from tests.helpers import encoded, photo


def rewritten(model, change):
    arrays, header = read_arrays(model.path)
    change(arrays, header)
    write_arrays(Path("changed.safetensors"), arrays, header)
    return "changed.safetensors"


def test_a_model_works_alone_with_no_pretrained_weights_at_hand(
    default_model, new_photos, monkeypatch
):
    monkeypatch.delattr("paddlecls.models.backbones.pretrained.weights_file")
    moved = paddlecls.load(shutil.copy(default_model.path, "任意.safetensors"))
    np.testing.assert_allclose(
        moved.predict_proba(new_photos), default_model.predict_proba(new_photos), atol=1e-4
    )
    with pytest.raises(InputError, match="Name some pictures"):
        moved.evaluate()


def test_a_model_of_format_1_still_opens():
    model = paddlecls.load(Path(__file__).with_name("format_1.safetensors"))
    found = model.predict(Image.linear_gradient("L"))[0]
    assert (model.classes, found.label) == (["blue", "green", "red"], "green")
    assert found.scores == pytest.approx([0.5285, 0.45607, 0.01543], abs=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, header: header.update(format_version=99), "Upgrade paddlecls"),
        (lambda _, header: header.pop("classes"), "damaged"),
        (lambda arrays, _: arrays.pop("weights.offsets"), "does not fit"),
        (lambda _, header: header["architecture"]["model"].update(name="trap.py:Net"), "may never"),
    ],
)
def test_a_changed_file_is_refused_and_runs_no_code(small_model, change, message):
    Path("trap.py").write_text("open('sprung', 'w')", encoding="utf-8")
    with pytest.raises(InputError, match=message):
        paddlecls.load(rewritten(small_model, change))
    assert not Path("sprung").exists()


def test_half_a_model_is_refused(small_model):
    Path("half.safetensors").write_bytes(small_model.path.read_bytes()[:9999])
    with pytest.raises(InputError, match="not a whole"):
        paddlecls.load("half.safetensors")


def test_a_wide_photo_gets_the_same_answer_in_every_form_and_backend(small_model):
    wide, model = photo(3, (200, 100)), paddlecls.load(small_model.path)
    wide.save("wide.png")
    few = model.predict_proba(
        ["wide.png", Path("wide.png"), wide, np.asarray(wide), encoded(wide, "PNG")]
    )
    many = model.predict_proba(np.stack([wide] * 43))
    assert np.ptp(np.concatenate([few, many]), axis=0).max() < 1e-5


@pytest.mark.parametrize(
    "name", [*registry.NETWORKS, "dinov2_small", "mobilenet_v3", "resnet50", "vgg11"]
)
def test_the_compiled_graph_of_each_network_is_the_layer(name):
    size = (90, 90) if name == "scenes_cnn" else (42, 56)
    network = build_network(ModelConfig(name=name), 3, size, 0, starting_weights=False)
    backend, x = (
        layer_backend(network, (3, *size)),
        np.random.default_rng(0).random((3, 3, *size), np.float32),
    )
    [eager] = backend(x)
    backend.expect(1000)
    np.testing.assert_allclose(backend(x)[0], eager, atol=1e-4 * np.abs(eager).max())


def test_training_files_are_never_passed_off_as_unseen(small_model, photos, new_photos):
    trained = small_model.evaluate(small_model.path.with_name("train.txt"))
    assert (trained.basis, trained.count, trained.seen) == ("training pictures", 42, 42)
    shutil.copytree(new_photos, "mixed")
    shutil.copy(photos / "red/001.jpg", "mixed/red/renamed.jpg")
    mixed = small_model.evaluate("mixed")
    assert (mixed.count, mixed.seen) == (9, 1)


def test_evaluation_matches_classes_by_name(small_model, new_photos):
    shutil.copytree(new_photos / "red", "only/red")
    assert small_model.evaluate("only").by_class[2].recall.hits == 3
    shutil.copytree(new_photos / "blue", "only/mauve")
    with pytest.raises(InputError, match="'mauve'"):
        small_model.evaluate("only")


def test_the_heat_lies_where_the_evidence_is():
    pixels = np.full((32, 32, 3), 60, np.uint8)
    pixels[:10, 22:, 0] = 255

    def outputs(batch):
        brightest_red = batch[..., 0].max((1, 2)) / 256
        probabilities = np.stack([brightest_red, 1 - brightest_red], 1)
        return SimpleNamespace(probabilities=probabilities, answers=probabilities.argmax(1))

    grid = heat(
        SimpleNamespace(outputs=outputs, card=SimpleNamespace(task=Task(["a", "b"]))), pixels
    )
    assert grid[:2, 4:].min() == 1 and grid[3:].max() == 0
