"""Figures that a user would believe, on the kinds of pictures that once made them false."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import paddlecls
from paddlecls.data.sample import draw_animal
from paddlecls.features.extractor import FeatureExtractor
from paddlecls.inference.classifier import Classifier
from tests.helpers import (
    HOSTILE_CLASSES,
    QUICK,
    as_arguments,
    encoded,
    make_classes,
    make_files,
    photo,
)

SMALL = {"model.name": "mobilenet_v3", "data.size": 64}


def steady_frame(seed):
    """One scene with a sensor's noise and a speck. Odd seeds have a faint patch too."""
    rng = np.random.default_rng(seed)
    pixels = np.asarray(photo(1, (128, 128)), float) + rng.normal(0, 0.7, (128, 128, 3))
    top, left = rng.integers(0, 124, 2)
    pixels[top : top + 2, left : left + 2] += 30
    pixels[60:66, 60:66] -= 7 * (seed % 2)
    return encoded(Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8)), "PNG")


@pytest.mark.usefixtures("no_report")
def test_a_steady_camera_gets_the_saved_models_own_figures():
    keys = SMALL | {"data.size": 128}
    frames, labels = list(map(steady_frame, range(170))), [0, 1] * 85
    model = paddlecls.train(frames[:110], labels[:110], overrides=keys)
    exact = paddlecls.train(
        frames[:110], labels[:110], overrides=keys | {"train.precision": "float32"}
    )
    assert model.evaluate().loss == pytest.approx(exact.evaluate().loss, abs=1e-4)
    assert not any(found.unfamiliar for found in model.predict(frames[:110]))
    new = model.evaluate(frames[110:], labels[110:])
    assert new.predictions.unfamiliar.mean() < 0.15
    assert new.count >= 57 and new.basis == "unseen pictures"


@settings(max_examples=15)
@given(st.dictionaries(st.sampled_from(["red", "green", "blue"]), st.floats(1e-4, 0.9)))
def test_the_accuracy_is_that_of_the_predicted_labels(small_model, thresholds):
    card = small_model.card.model_copy(update={"thresholds": thresholds})
    model = Classifier(replace(small_model.parts, card=card))
    pictures = [photo(seed, tint=seed if seed % 2 else None) for seed in range(500, 518)]
    labels = ["red", "green", "blue"] * 6
    answers = [found.label for found in model.predict(pictures)]
    assert model.evaluate(pictures, labels).accuracy == np.mean(np.equal(answers, labels))


def test_a_threshold_gives_one_answer_everywhere(cli):
    make_files(Path("set"), *(f"{name}/{n}.jpg" for name in ("defect", "good") for n in range(40)))
    keys = QUICK | {"data.split": 0.4, "decision.recall": "{defect: 0.8}"}
    printed = cli("train", "set", *as_arguments(keys)).out
    rows = list(
        csv.DictReader(Path("runs/set/predictions.csv").read_text("utf-8-sig").splitlines())
    )
    found = cli("infer", "-m", "runs/set", *(row["file_name"] for row in rows), "--json").json
    assert [each["label"] for each in found] == [row["predicted"] for row in rows]
    assert any(each["label"] != each["label_names"][0] for each in found)
    right = sum(row["label"] == row["predicted"] for row in rows)
    assert f"({right} of 32;" in printed
    assert f"It got {right} of 32" in Path("runs/set/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "change",
    [
        lambda path: encoded(Image.open(path).resize((72, 54)), quality=80),
        lambda path: path.read_bytes() + b"a comment",
        Image.open,
    ],
    ids=["resized", "commented", "opened"],
)
def test_training_pictures_are_known_by_their_look(small_model, change):
    listed = small_model.path.with_name("train.txt").read_text("utf-8").splitlines()
    paths = [Path(line.rpartition("\t")[0]) for line in listed]
    labels = [path.parent.name for path in paths]
    evaluation = small_model.evaluate(list(map(change, paths)), labels)
    assert (evaluation.basis, evaluation.seen) == ("training pictures", len(paths))


@pytest.mark.usefixtures("no_report")
def test_pictures_that_set_the_calibration_are_not_unseen(photos, new_photos):
    model = paddlecls.train(photos, overrides=QUICK)
    assert model.evaluate(photos).basis == "validation pictures"
    mixed = model.evaluate([photos, new_photos])
    assert (mixed.basis, mixed.count) == ("unseen pictures", 9)


def test_no_headline_rests_on_some_of_the_classes(cli):
    make_classes(Path("set"), {"usual": 20, "other": 20, "rare": 1})
    assert "Only 2 of 3 classes could be scored" in cli("train", "set", *as_arguments(SMALL)).out
    assert "<h1>Only 2 of 3 classes" in Path("runs/set/report.html").read_text("utf-8")


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("keys", [SMALL, QUICK | {"data.split": 0.3, "train.epochs": 1}])
def test_shots_of_one_scene_never_pass_for_new_scenes(keys):
    """The labels are arbitrary, so only another shot of the scene can give one away."""
    scenes = np.arange(96) // 4
    shots = [photo(scene).crop((at % 4 / 2, 0, 92 + at % 4, 72)) for at, scene in enumerate(scenes)]
    shots = [each.point(lambda level, at=at: level + at % 4) for at, each in enumerate(shots)]
    evaluation = paddlecls.train(shots, scenes % 2, overrides=keys).evaluate()
    if keys is SMALL:
        assert evaluation.accuracy > 0.9 and evaluation.accuracy_range[0] < 0.5
        assert "on other scenes" in evaluation.headline
        assert paddlecls.load("runs/python").evaluate().headline == evaluation.headline
    else:
        assert any("look-alike" in note for note in evaluation.notes)


@pytest.mark.usefixtures("no_report")
def test_a_file_swapped_during_a_run_does_not_poison_the_cache(monkeypatch):
    root = make_classes(Path("set"), {"red": 5, "green": 5})
    paths = root / "red/000.jpg", root / "green/000.jpg"

    def swap():
        first, second = (path.read_bytes() for path in paths)
        paths[0].write_bytes(second)
        paths[1].write_bytes(first)

    keys, fill = SMALL | {"data.size": 40}, FeatureExtractor._fill
    with monkeypatch.context() as patch:
        patch.setattr("paddlecls.data.stores.MEMORY_BYTES", 40 * 40 * 3)
        patch.setattr(FeatureExtractor, "_fill", lambda *a, **k: (swap(), fill(*a, **k), swap()))
        assert paddlecls.train(root, overrides=keys).evaluate().accuracy < 1
    assert paddlecls.train(root, overrides=keys).evaluate().accuracy == 1


@pytest.mark.usefixtures("no_report")
def test_a_recipes_way_of_reading_holds_for_new_pictures(cli, photos, new_photos):
    for name, root in (("old", photos), ("new", new_photos)):
        rows = [f"{p},{p.parent.name},x,{p.stem[-1]}" for p in sorted(root.glob("*/*"))]
        Path(f"{name}.csv").write_text("\n".join(["file,种,label,camera", *rows]), "gb18030")
    keys = {"data.group": "camera", "data.label_column": "种", "data.encoding": "gb18030"}
    Path("mine.yaml").write_text(json.dumps(QUICK | keys))
    assert cli("train", "-c", "mine.yaml", "old.csv").status == 0
    assert cli("eval", "-c", "mine.yaml", "new.csv", "--json").json["independent_units"] == 3
    assert "which these pictures lack" in cli("eval", "-m", "runs/mine", new_photos).err


@pytest.mark.usefixtures("no_report")
def test_a_recipe_finds_its_own_run_among_namesakes(cli, photos):
    for folder in ("a", "b"):
        Path(folder).mkdir()
        Path(folder, "animals.yaml").write_text(json.dumps(QUICK))
    shutil.copytree(photos, "animals")
    for recipe in ("animals", "a/animals.yaml", "b/animals.yaml", None):
        paddlecls.train("animals", config=recipe, overrides=QUICK)
    for recipe, run in (("animals", "animals"), ("a/animals.yaml", "animals-2")):
        assert (
            cli("eval", "-c", recipe, "--json")
            .json["model"]
            .startswith(str(Path("runs", run, "m")))
        )


@pytest.mark.usefixtures("no_report")
def test_an_unusable_cache_costs_no_model(photos, monkeypatch, caplog):
    Path("a file").touch()
    monkeypatch.setenv("PADDLECLS_CACHE", "a file")
    assert paddlecls.train(photos, overrides=SMALL, out="run").evaluate().accuracy == 1
    assert "without the cache" in caplog.text
    with pytest.raises(paddlecls.InputError, match="Nothing can be written"):
        paddlecls.train(photos, overrides=SMALL, out="a file/run")


@pytest.mark.usefixtures("no_report")
def test_test_labels_change_none_of_the_default_trainers_choices(photos, new_photos):
    shutil.copytree(photos, "set/train")
    shutil.copytree(new_photos, "set/test")
    first = paddlecls.train("set", overrides=SMALL)
    for old, new in (("red", "was"), ("blue", "red"), ("was", "blue")):
        Path("set/test", old).rename(Path("set/test", new))
    second = paddlecls.train("set", overrides=SMALL)
    assert second.evaluate().accuracy < first.evaluate().accuracy
    for key, value in first.parts.stored()[0].items():
        assert np.array_equal(value, second.parts.stored()[0][key])


def test_a_threshold_is_set_by_hand_without_training_again(cli, small_model, new_photos):
    run, by_hand = small_model.path.parent, ("-o", "decision.threshold={blue: 0}")
    found = cli("infer", "-m", run, new_photos, "--json", *by_hand).json
    assert {each["label"] for each in found} == {"blue"}
    figures = cli("eval", "-m", run, "--json", *by_hand).json
    assert (figures["correct"], figures["decisions"][0]["false_alarm_rate"]) == (2, 1)
    assert cli("export", "-m", run, "--out", "out", *by_hand).status == 0
    assert paddlecls.load("out").predict(new_photos / "red")[0].label == "blue"
    assert paddlecls.load(run).evaluate().accuracy == 1
    assert cli("eval", "-m", run, "-o", "decision.threshold={bleu: 0}").refuses("'blue'")


def test_unsure_and_unfamiliar_pictures_are_marked_and_sorted_apart(cli, default_model):
    card = default_model.card.model_copy(update={"unsure_below": 0.8, "thresholds": {}})
    path = Classifier(replace(default_model.parts, card=card)).save("model.safetensors")
    Path("in").mkdir()
    photo(3, tint=2).save("in/clear.png")
    Image.blend(photo(4, tint=1), photo(4, tint=2), 0.5).save("in/mixed.png")
    draw_animal("panda", 0).save("in/odd.png")
    found = cli(
        "infer", "-m", path, "in", "--json", "--least-sure-first", "--sort-into", "out"
    ).json
    assert [each["confidence"] for each in found] == sorted(each["confidence"] for each in found)
    assert [each["unsure"] for each in found] == [each["confidence"] < 0.8 for each in found]
    folders = {file.stem: file.parts[1] for file in Path("out").rglob("*.png")}
    assert folders["odd"] == "unfamiliar" and folders["clear"] == HOSTILE_CLASSES[2]
    assert folders["mixed"] in ("unsure", "unfamiliar")
