import io
import os
import shutil
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import ExifTags, Image

from paddlecls import InputError
from paddlecls.config import DataConfig
from paddlecls.data.readers.sources import read_source
from paddlecls.labelling.beliefs import Beliefs
from paddlecls.labelling.learner import Fit, Prior
from paddlecls.labelling.photos import Photos
from paddlecls.labelling.review import run_suspects
from paddlecls.labelling.space import Space, cluster, embed
from paddlecls.labelling.workbook import workbook
from tests.helpers import photo
from tests.labelling.conftest import COLOURS, colour_of, fill_card, lines_of


def teach(labeller, count):
    for _ in range(count // 3):
        labeller.tell({name: colour_of(name) for name in labeller.ask(3)})


def test_a_few_labels_give_good_guesses_and_an_audit_says_so(start):
    labeller = start()
    with pytest.raises(InputError, match="nothing to guess from"):
        labeller.guesses()
    teach(labeller, 12)
    assert labeller.estimate() is None
    labeller.tell({name: colour_of(name) for name in labeller.audit(20)}, audit=True)
    rest = [each for each in labeller.guesses() if each.file_name not in labeller.labels]
    right = np.mean([each.label == colour_of(each.file_name) for each in rest])
    estimate = start().estimate()
    assert len(rest) == 40 and right > 0.9
    assert estimate.right.total == 20 and estimate.right.low <= right <= estimate.right.high
    teach(labeller, 3)
    assert labeller.estimate().answers_since == 3


def test_train_reads_only_a_persons_labels(start, card):
    before = {path: path.read_bytes() for path in card.rglob("*.jpg")}
    labeller = start()
    teach(labeller, 9)
    labeller.leave_out(labeller.ask(2))
    by = [line["labelled_by"] for line in lines_of(card / "labels.csv")]
    assert (by.count("person"), by.count("not used"), by.count("model")) == (9, 2, 61)
    assert len(labeller.guesses()) == 70
    for source in (card, card / "labels.csv"):
        images = read_source(DataConfig(), source)
        assert dict(zip(images.names, np.take(images.classes, images.labels), strict=True)) == (
            labeller.labels
        )
        assert len(images.unlabelled) == 63
    assert {p: p.read_bytes() for p in card.rglob("*.*") if p.name != "labels.csv"} == before


def test_renaming_merging_and_undoing(start):
    labeller = start(classes="red，green")
    a, b, c = labeller.ask(3)
    labeller.tell({a: "red", b: "green", c: "blue"})
    labeller.rename("red", "crimson")
    assert start(classes="red,green").classes == ["crimson", "green", "blue"]
    labeller.rename("green", "blue")
    assert labeller.labels == {a: "crimson", b: "blue", c: "blue"}
    labeller.undo()
    labeller.undo()
    assert labeller.labels == {a: "red", b: "green", c: "blue"}
    assert labeller.classes == list(COLOURS)
    labeller.undo()
    assert start().labels == {}


def test_undoing_leaves_a_later_answer_from_another_tab(start):
    labeller = start()
    a, b = labeller.ask(2)
    step = labeller.tell({a: "red", b: "red"})
    start().tell({b: "blue"})
    assert labeller.undo(step) == [a]
    assert labeller.labels == {b: "blue"}


@pytest.mark.parametrize("name", ["", "=1+1", "a;b", "a, b", "N/A", "[]", "x.jpg", "Red", "3.0"])
def test_a_name_that_would_not_be_read_back_is_refused(start, name):
    labeller = start(classes=["red"])
    with pytest.raises(InputError):
        labeller.tell({labeller.ask()[0]: name})
    assert labeller.labels == {} and labeller.classes == ["red"]


def test_several_labels_a_photo(start, card):
    labeller = start()
    a, b, c = sorted(labeller.ask(3))
    labeller.tell({a: ["red", "dark"], b: [], c: "red"})
    cells = [line["label"] for line in lines_of(card / "labels.csv")]
    assert [cell for cell in cells if cell != "?"] == ["red;dark", "[]", "red"]
    again = start()
    assert again.several and again.labels == {a: ["red", "dark"], b: [], c: ["red"]}
    with pytest.raises(InputError, match="several labels"):
        again.several = False
    assert {each.file_name: each.labels for each in again.guesses()}[a] == ["red", "dark"]
    again.tell({b: ["green", "dark"]})
    images = read_source(DataConfig(), card)
    assert images.matrix.sum(1).tolist() == [2, 2, 1] and len(images.unlabelled) == 69


def test_bursts_broken_files_and_the_spreadsheet(start, tmp_path):
    root = fill_card(tmp_path / "trap", range(4))
    (root / "broken.jpg").write_bytes(b"no picture")
    for second in range(3):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
            f"2024:05:01 06:00:0{second}"
        )
        photo(second).save(root / f"={second}.jpg", exif=exif)
    labeller = start(root)
    asked = [os.path.basename(name) for name in labeller.ask(10)]
    assert len(asked) == 5 and sum(name[0] == "=" for name in asked) == 1
    labeller.tell({"=0.jpg": "fox", "DCIM/IMG_0000.jpg": "red"})
    assert not any("=" in os.path.basename(name) for name in labeller.ask(10))
    assert start(root).labels == labeller.labels

    book = openpyxl.load_workbook(io.BytesIO(workbook(labeller)))
    lines = {line[0]: line[1:4] for line in book["photos"].values}
    assert lines["=1.jpg"] == (datetime(2024, 5, 1, 6, 0, 1), "fox", "burst")
    assert lines["broken.jpg"] == (None, None, "unreadable")
    assert book["photos"]["A2"].data_type == "s"
    _, fox, red = book["totals"].values
    assert fox[3] + red[3] == 7 and fox[3] - fox[4] == 2


def test_a_model_gives_the_first_guesses(start, small_model, new_photos, tmp_path):
    labeller = start(new_photos, labels=tmp_path / "mine.csv", model=small_model.path.parent)
    assert labeller.classes == small_model.classes
    expected = [each.label for each in small_model.predict(new_photos)]
    assert [each.label for each in labeller.guesses()] == expected


def test_a_runs_suspects_come_up_for_review(small_model, photos, tmp_path):
    run = shutil.copytree(small_model.path.parent, tmp_path / "run")
    held_out = small_model.evaluate().predictions
    doubted = replace(
        held_out, labels=(held_out.top_ids[:, 0] + (np.arange(len(held_out)) == 0)) % 3
    )
    doubted.write_suspects(run / "suspects.csv")
    found = Photos(photos)
    said, suggested = (held_out.classes[at] for at in (doubted.labels[0], held_out.top_ids[0, 0]))
    assert run_suspects(found, run / "model.safetensors") == {
        found.row(held_out.names[0]): ((said,), (suggested,))
    }


def blobs(classes=5, size=40):
    rng = np.random.default_rng(0)
    truth = np.arange(classes).repeat(size)
    features = rng.normal(size=(classes, 32))[truth] + 0.6 * rng.normal(size=(len(truth), 32))
    return embed([features.astype(np.float32)], [1], np.arange(len(truth))), truth


def test_the_first_questions_reach_every_cluster():
    points, truth = blobs()
    rows, nothing = np.arange(len(truth)), np.zeros(0, int)
    fit = Fit(points, nothing, np.zeros((0, 0), np.float32), nothing)
    assert set(truth[fit.most_informative(rows, 5, rows)]) == set(truth)


def test_labels_overrule_a_prior_that_is_wrong():
    points, truth = blobs()
    targets, labelled = np.eye(5, dtype=np.float32)[truth], np.arange(0, len(truth), 10)
    wrong = Prior(np.roll(targets, 1, axis=1), 1.0)
    fit = Fit(points, labelled, targets[labelled], labelled, [wrong])
    assert (fit.probabilities.argmax(1) == truth).mean() > 0.95


def test_a_class_that_the_model_lacks_is_offered_as_a_new_group():
    points, truth = blobs()
    rows, scores = np.arange(len(truth)), np.eye(4, dtype=np.float32)[truth % 4]
    space = Space(
        rows, points, cluster(points), rows, rows * np.nan, scores[:, :0], scores, truth == 4
    )
    groups = Beliefs(space, {}, list("abcd"), [Prior(scores, 1.0)], False).new_groups()
    offered = [row for group in groups for row in group.rows]
    assert set(truth[offered]) == {4} and len(offered) > 30


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "not a folder"),
        (["."], "holds no pictures"),
        (["CARD", "--labels", "labels.xlsx"], "ends in .csv"),
        (["CARD", "--classes", "fox,Fox"], "Spell them alike"),
        (["CARD", "-m", "nowhere"], "does not exist"),
        (["CARD", "--port", "99999"], "--port"),
    ],
)
def test_bad_input_gets_one_line(cli, card, arguments, words):
    assert cli("label", *(card if each == "CARD" else each for each in arguments)).refuses(words)


def test_train_gives_no_old_label_to_a_new_photo(start, tmp_path):
    card = fill_card(tmp_path / "card", range(6))
    labeller = start(card)
    a, b, c = sorted(labeller.ask(3))
    labeller.tell({a: "red", b: "red", c: "green"})
    labeller.close()
    Path(a).write_bytes(Path(a).read_bytes() + b"other")
    assert read_source(DataConfig(), card).names == [b, c]


def test_a_photo_that_was_away_returns_under_its_classs_new_name(start, tmp_path):
    labeller = start()
    a, b = sorted(labeller.ask(2))
    labeller.tell({a: "red", b: "red"})
    labeller.close()
    shutil.move(a, tmp_path / "away")
    start().rename("red", "scarlet")
    shutil.move(tmp_path / "away", a)
    assert start().labels == {a: "scarlet", b: "scarlet"}
