import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import paddlecls
from paddlecls.training.sgd import GradientTrainer
from tests.helpers import QUICK, make_classes

pytestmark = pytest.mark.usefixtures("no_report")
STILL = {"train.epochs": 1, "train.learning_rate": 1e-12}


def train(source, out=None, resume=False, **keys):
    keys = {**QUICK, **{k.replace("_", ".", 1): v for k, v in keys.items()}}
    return paddlecls.train(source, config="animals", overrides=keys, out=out, resume=resume)


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def learnt(model):
    """Weights in order, without the statistics that move even when nothing is learnt."""
    weights = model.parts.named_weights()
    return [v for n, v in weights.items() if n.startswith("network.") and "._" not in n]


def held_out(model):
    return set(model.evaluate().predictions.names)


def test_more_epochs_make_a_new_run_that_equals_an_unbroken_one(photos, cli, monkeypatch):
    train(photos, "run")
    before, longer = files("run"), ("train", "--resume", "--out", "run", "-o", "train.epochs=3")
    with monkeypatch.context() as patch:
        patch.setattr(GradientTrainer, "_train_epoch", lambda *_: exec("raise KeyboardInterrupt"))
        assert cli(*longer).status == 130
    assert "Resuming after epoch 2" in cli(*longer).err
    assert "already finished" in cli(*longer).err
    assert files("run") == before and not Path("run-3").exists()
    assert len(json.loads(Path("run-2/metrics.json").read_bytes())["history"]) == 3
    unbroken = learnt(train(photos, "unbroken", train_epochs=3))
    assert all(map(np.array_equal, learnt(paddlecls.load("run-2")), unbroken))
    assert cli(*longer, "-o", "train.learning_rate=0.5").refuses("recipe has changed")
    assert cli(*longer[:-1], "train.epochs=1").refuses("recipe has changed")
    Path("run/checkpoint.safetensors").unlink()
    assert cli(*longer[:-1], "train.epochs=4").refuses("model.weights=run")


def test_a_recipes_newest_run_is_given_more_epochs(photos):
    train(photos, train_epochs=1)
    assert train(photos, resume=True).path.parent == Path("runs/animals-2")
    assert train(photos, resume=True).path.parent == Path("runs/animals-2")
    result = train(photos, resume=True, train_epochs=3)
    assert result.path.parent == Path("runs/animals-3")


def test_a_run_starts_from_anothers_model_and_is_never_scored_on_its_pictures(small_model, photos):
    keys = {**QUICK, **STILL, "model.weights": small_model.path.parent}
    keys |= {"data.split": 0.15, "seed": 5}
    model = paddlecls.train(photos, config="animals", overrides=keys)
    assert all(np.allclose(*pair) for pair in zip(learnt(model), learnt(small_model), strict=True))
    assert held_out(model) == held_out(small_model)
    shutil.copytree(photos, "seen")
    for name in map(Path, held_out(small_model)):
        Path("seen", *name.parts[-2:]).unlink()
    with pytest.raises(paddlecls.InputError, match="none could score"):
        train("seen", model_weights=small_model.path)
    with pytest.raises(paddlecls.InputError, match="does not fit"):
        train(photos, model_weights=small_model.path, model_name="multi_scale_fusion")


def test_other_classes_get_a_new_last_layer_and_the_old_pictures_stay_known(small_model, photos):
    make_classes(Path("set"), {"one": 9, "two": 9})
    for old, new in (("one", "red"), ("two", "green")):
        shutil.move(f"set/{old}", f"set/{new}")
    keys = {**QUICK, **STILL, "model.weights": small_model.path}
    model = paddlecls.train("set", config="animals", overrides=keys)
    assert np.allclose(learnt(model)[0], learnt(small_model)[0])
    assert learnt(model)[-1].shape == (2,)
    paths = sorted(photos.glob("[rg]*/*"))
    assert model.evaluate(paths, [path.parent.name for path in paths]).count == 4


def test_a_backbone_goes_from_frozen_to_fine_tuned_to_the_default_trainer(photos):
    keys = {"model_name": "mobilenet_v3", "train_method": "gradient", "train_epochs": 1}
    frozen = train(photos, "frozen", model_freeze=1, **keys)
    tuned = train(photos, "tuned", model_weights="frozen", train_learning_rate=1e-12, **keys)
    assert all(np.allclose(*pair) for pair in zip(learnt(tuned), learnt(frozen), strict=True))
    keys = {"model.name": "mobilenet_v3", "data.size": 32, "model.weights": "tuned"}
    head = paddlecls.train(photos, overrides=keys, out="head")
    assert head.evaluate().basis == "validation pictures"
    assert held_out(head) == held_out(tuned)


def test_as_many_classes_under_other_names_get_a_new_last_layer(small_model):
    make_classes(Path("set"), {"one": 9, "two": 9, "three": 9})
    model = train("set", "next", model_weights=small_model.path, train_learning_rate=1e-12)
    assert np.allclose(learnt(model)[0], learnt(small_model)[0])
    assert not np.allclose(learnt(model)[-2], learnt(small_model)[-2], atol=1e-3)
