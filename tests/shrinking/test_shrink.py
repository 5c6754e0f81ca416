import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import paddlecls
from paddlecls.data.imageset import Split
from paddlecls.data.memory import find_pictures
from paddlecls.runs import Run
from paddlecls.shrinking import distillation, lessons, student
from paddlecls.training.starting import trained_on
from tests.helpers import QUICK, make_files

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(autouse=True)
def tiny_student(monkeypatch):
    monkeypatch.setattr(student, "SIDES", (32,))
    monkeypatch.setattr(student, "_MOST_EPOCHS", 2)
    monkeypatch.setattr(student, "expected_ms", lambda side, device: 1.0)


def split(teacher):
    run = Run.holding(teacher.path)
    images = distillation._labelled_pictures(run, run.config, teacher)
    return run.config, lessons.split_for(teacher, run.config, images)


def test_the_result_is_an_ordinary_run_that_says_what_was_lost(small_model, new_photos, cli):
    shutil.copytree(new_photos, "more")
    Path("more/broken.jpg").write_bytes(b"no picture")
    result = cli("shrink", "-m", small_model.path.parent, "more", "--ms", 1000, "--out", "small")
    assert "taught neither" in result.out and "times as quick" in result.out
    figures = json.loads(Path("small/metrics.json").read_bytes())["shrink"]
    assert (figures["count"], figures["unlabelled"], len(figures["tried"])) == (6, 9, 2)
    assert figures["teacher_accuracy"] == small_model.evaluate().accuracy
    assert "more" not in Path("small/train.txt").read_text("utf-8")  # guesses are not labels
    small = paddlecls.load("small")
    assert small.path.stat().st_size <= 15e6
    assert small.evaluate().predictions.names == small_model.evaluate().predictions.names
    assert small.evaluate(new_photos).basis == "training pictures"
    int8, file = figures["int8"], Path("small/int8/model.onnx")
    assert file.exists() == int8["kept"] and int8["megabytes"] <= 6
    if int8["kept"]:
        scored = paddlecls.load(file).evaluate(small.path.with_name("eval.txt"))
        assert scored.accuracy == int8["accuracy"] >= small.evaluate().accuracy - 0.01


def test_a_teacher_that_saw_every_label_is_fitted_again_without_the_held_out_ones(photos):
    paths, keys = sorted(photos.glob("*/*")), {"model.name": "mobilenet_v3", "data.size": 32}
    labels, groups = np.arange(48) // 16, np.arange(48) // 2
    teacher = paddlecls.train(paths, labels, groups=groups, overrides=keys)
    recipe, data = split(teacher)
    fair = lessons.unspoilt(teacher, recipe, data)
    assert len(data.images.where(Split.VALIDATION)) == 6
    assert len(np.unique(data.groups[data.images.where(Split.VALIDATION)])) == 3
    assert np.array_equal(trained_on(fair.parts.fingerprints, data), data.images.splits == 0)
    assert lessons.unspoilt(fair, recipe, data) is fair
    taught = lessons.prepare_lessons(fair, data, [], recipe.data)
    rows = taught.images.where(Split.TRAIN)
    assert np.array_equal(taught.targets[rows].argmax(1), data.images.labels[rows])
    assert np.allclose(taught.targets[rows].sum(1), 1)


def test_nothing_that_gives_a_held_out_picture_away_teaches():
    for tint, name in enumerate("ab"):
        make_files(Path("set"), *(f"{name}/cam{n // 2}_{n}.jpg" for n in range(12)), tint=tint)
    keys = {**QUICK, "train.epochs": 1, "data.group": r"(cam\d)", "data.split": 0.15}
    teacher = paddlecls.train("set", config="animals", overrides=keys)
    recipe, data = split(teacher)
    held_out, trained = (Path(data.images.names[data.images.where(s)[0]]) for s in (1, 0))
    make_files(Path("more"), "fine.jpg", f"{held_out.name[:4]}_same_camera.jpg")
    shutil.copy(held_out, "more/copy.jpg")
    shutil.copy(trained, "more/repeat.jpg")
    Image.open(held_out).save("more/recompressed.jpg", quality=80)
    taught = lessons.prepare_lessons(teacher, data, list(find_pictures("more")), recipe.data)
    assert [Path(name).name for name in taught.images.names[taught.labelled :]] == ["fine.jpg"]


def test_what_cannot_be_done_is_refused_before_any_training(small_model, cli):
    run = ("shrink", "-m", small_model.path.parent)
    assert cli(*run, "--ms", 0.5).refuses("quickest", "--ms")
    assert cli(*run, "--ms", 0).refuses("above 0")
    assert cli(*run, "--out", small_model.path.parent).refuses("already exists")
    assert cli(*run, "no such folder").refuses("no such folder")
    assert cli(*run, "-o", "data.source=gone").refuses("gone", "data.source")
    assert cli("shrink", "-m", small_model.save("alone.safetensors")).refuses("Give the run")
    assert not Path("runs").exists()
