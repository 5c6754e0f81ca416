import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import paddlecls
from paddlecls.data.sample import draw_animal
from paddlecls.inference.backends import Backend
from paddlecls.runtime import has_bfloat16
from tests.helpers import HOSTILE_CLASSES, SHARED, make_classes, needs_shared, photo

SMALL = {"model.name": "mobilenet_v3", "data.size": 64}


def test_every_picture_trains_and_is_scored_out_of_fold(default_model):
    run, evaluation = default_model.path.parent, default_model.evaluate()
    assert (evaluation.basis, evaluation.count) == ("out-of-fold predictions", 36)
    assert 0.9 < evaluation.accuracy < 1  # the wrong label is not learnt by heart
    assert len((run / "train.txt").read_text("utf-8").splitlines()) == 36
    chosen = [
        row["features"]
        for row in json.loads((run / "metrics.json").read_bytes())["candidates"]
        if row["chosen"]
    ]
    assert chosen == [default_model.card.description.replace(" and ", " + ")]


def test_the_wrong_label_heads_the_suspects_and_stays_text(default_model):
    content = (default_model.path.parent / "suspects.csv").read_bytes()
    first = next(csv.DictReader(content.decode("utf-8-sig").splitlines()))
    assert content.startswith(b"\xef\xbb\xbf")
    assert (Path(first["file_name"]).parts[-2:], first["label"]) == (("a", "000.jpg"), "'=1+1")


def test_a_threshold_is_set_only_where_it_can_be_promised(default_model):
    evaluation = default_model.evaluate()
    assert list(paddlecls.load(default_model.path).card.thresholds) == [HOSTILE_CLASSES[2]]
    assert evaluation.operating_points[0].recall.value >= 0.7
    assert any("Too few pictures" in note and "299" in note for note in evaluation.notes)


def test_a_picture_of_another_kind_is_unfamiliar(default_model):
    usual, odd = default_model.predict([photo(99, tint=2), draw_animal("panda", 0)])
    assert (usual.label, odd.unfamiliar) == (HOSTILE_CLASSES[2], True)
    assert (
        np.mean(
            [
                each.unfamiliar
                for each in default_model.predict([photo(n, tint=n) for n in range(12)])
            ]
        )
        < 0.3
    )


@pytest.mark.usefixtures("no_report")
def test_relabelling_and_adding_computes_only_the_new_picture(tmp_path, monkeypatch):
    root = make_classes(tmp_path / "set", {"one": 4, "two": 4})
    first = paddlecls.train(root, overrides=SMALL)
    computed, run = [], Backend.__call__
    monkeypatch.setattr(Backend, "__call__", lambda self, x: computed.extend(x) or run(self, x))
    assert paddlecls.train(root, overrides=SMALL).evaluate().loss == first.evaluate().loss
    (root / "one/000.jpg").rename(root / "two/moved.jpg")
    photo(77).save(root / "one/001.jpg")
    assert paddlecls.train(root, overrides=SMALL).path.parent == Path("runs/set-3")
    assert len(computed) == 1


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("backbone", ["dinov2_small", "mobilenet_v3"])
def test_bfloat16_changes_little_and_never_the_reported_pictures(
    tmp_path, new_photos, backbone, monkeypatch
):
    monkeypatch.setattr("paddlecls.features.extractor._WORTH_ROUNDING_IF_SMALL", 100)
    root = make_classes(tmp_path / "set", {"red": 50, "green": 50, "blue": 50})
    keys = {"model.name": backbone, "data.size": 56, "data.split": 0.2}
    rounded = paddlecls.train(root, overrides=keys)
    if not has_bfloat16():
        pytest.skip("this CPU has no bfloat16")
    exact = paddlecls.train(root, overrides=keys | {"train.precision": "float32"})
    gaps = np.abs(rounded.predict_proba(new_photos) - exact.predict_proba(new_photos))
    assert 0 < gaps.max() < 0.02
    reported, again = rounded.evaluate(), rounded.evaluate(rounded.path.with_name("eval.txt"))
    assert again.loss == pytest.approx(reported.loss, rel=1e-3)


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("tie", ["copies", "bursts", "groups"])
def test_pictures_that_belong_together_cannot_vouch_for_each_other(tmp_path, tie):
    """The labels are arbitrary, so only a leak could score well."""
    for number in range(48):
        scene, image, exif = number // 2, photo(number // 2), Image.Exif()
        if number % 2:
            image = (
                image.resize((80, 60)) if tie == "copies" else image.point(lambda level: level + 9)
            )
        if tie == "bursts":
            exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 10:{scene:02}:{number % 2:02}"
        (tmp_path / "set" / str(scene % 4)).mkdir(parents=True, exist_ok=True)
        image.save(
            tmp_path / "set" / str(scene % 4) / f"scene{scene}_{number}.jpg", quality=90, exif=exif
        )
    together = {"data.group": r"scene(\d+)"} if tie == "groups" else {}
    assert paddlecls.train("set", overrides=SMALL | together).evaluate().accuracy < 0.5
    assert (
        paddlecls.train("set", overrides=SMALL | {"data.keep_together": []}).evaluate().accuracy
        > 0.7
    )


def test_two_pictures_a_class_and_a_class_of_one(tmp_path):
    model = paddlecls.train(
        make_classes(tmp_path / "set", {"a": 2, "b": 2, "lone": 1}), overrides=SMALL
    )
    evaluation = model.evaluate()
    assert (model.classes, evaluation.count) == (["a", "b", "lone"], 4)
    assert "'lone' can't be scored" in evaluation.notes[0]


def test_one_picture_a_class_trains_and_claims_nothing(cli, tmp_path):
    root = make_classes(tmp_path / "set", {"a": 1, "b": 1})
    result = cli("train", root, "-o", "model.name=mobilenet_v3", "-o", "data.size=64")
    assert result.status == 0 and "can't be scored" in result.err
    assert [each.label for each in paddlecls.load("runs/set").predict(root)] == ["a", "b"]


@pytest.mark.usefixtures("no_report")
def test_copies_across_a_given_split_are_reported_with_the_accuracy(photos, new_photos, tmp_path):
    shutil.copytree(photos, "set/train")
    shutil.copytree(new_photos, "set/test")
    Image.open(photos / "red/000.jpg").resize((80, 60)).save("set/test/red/copy.jpg", quality=90)
    evaluation = paddlecls.train("set", overrides=SMALL).evaluate()
    assert (evaluation.basis, evaluation.count) == ("test pictures", 10)
    assert "1 of these pictures has a copy" in evaluation.notes[0]


@needs_shared
@pytest.mark.usefixtures("no_report")
def test_real_steel_is_learnt_calibrated_and_told_from_scenes():
    model = paddlecls.train(SHARED / "data/steel")
    evaluation = model.evaluate()
    assert evaluation.accuracy > 0.975 and evaluation.calibration.error < 0.05
    assert evaluation.predictions.unfamiliar.mean() <= 0.05
    assert (
        np.mean([each.unfamiliar for each in model.predict(SHARED / "data/scenes/test/sea")]) >= 0.9
    )
