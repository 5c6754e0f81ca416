import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from sklearn import metrics

import paddlecls
from paddlecls import InputError
from paddlecls.config import DataConfig
from paddlecls.data.memory import read_memory
from paddlecls.data.readers.sources import read_source
from paddlecls.data.splits import hold_out
from paddlecls.deploy.server import create_app
from paddlecls.evaluation.predictions import Origin, Outputs
from paddlecls.tasks import MultiLabelTask
from tests.helpers import QUICK, encoded, make_files, photo

NAMES = ["blue", "green", "red"]
TRUTH = [["sea"], ["sea", "sun"], ["sun"], [], ["dune", "sun"], ["dune"]]


def labels_of(images):
    return [[images.classes[at] for at in np.flatnonzero(row)] for row in images.matrix]


def table(cell, header="file,labels"):
    return [header, *(f"{at}.jpg,{cell(labels)}" for at, labels in enumerate(TRUTH))]


def ticks(labels):
    return ",".join(str(int(name in labels)) for name in ("dune", "sea", "sun"))


def read(lines, name="t.csv", **options):
    make_files(Path("set"), *(f"{at}.jpg" for at in range(len(TRUTH))))
    Path("set", name).write_text("\n".join(lines), "utf-8")
    return read_source(DataConfig(**options), Path("set", name))


@pytest.mark.parametrize(
    "lines",
    [
        table(ticks, "file,dune,sea,sun"),
        table(lambda labels: '"' + ",".join(labels) + '"'),
        table(lambda labels: '"' + ", ".join(labels) + '"'),
        table(";".join),
        table("|".join),
        table(" ".join),
        table(lambda labels: f'"{labels}"'),
        ["file,label", *(f"{at}.jpg,{n}" for at, each in enumerate(TRUTH) for n in each or ["[]"])],
    ],
)
def test_every_form_of_table_gives_the_same_labels(lines):
    assert labels_of(read(lines)) == TRUTH


def test_paddleclass_lists():
    Path("set").mkdir()
    Path("set/label_list.txt").write_text("0 dune\n1 sea\n2 sun\n")
    lines = [f"{at}.jpg\t{ticks(labels)}" for at, labels in enumerate(TRUTH)]
    assert labels_of(read(lines, "train_list.txt")) == TRUTH


@pytest.mark.parametrize(
    "cells",
    [
        ["red fox", "grey fox", "red deer", "roe deer", "owl", "owl"],
        ['"tench, Tinca tinca"', '"goldfish, Carassius"'] * 3,
        ["1,0", "0,1"] * 3,
    ],
)
def test_one_class_a_picture_stays_so(cells):
    header = "file,x,y" if cells[0] == "1,0" else "file,label"
    images = read([header, *(f"{at}.jpg,{cell}" for at, cell in enumerate(cells))])
    assert images.matrix is None and len(images.classes) == len(set(cells))


@pytest.mark.parametrize(
    ("cells", "classes_if_split"),
    [
        (['"Smith, Anna"', '"Smith, John"'] * 3, 3),
        (["sea", "sun", "sea sun", "sea haze", "sun haze", "sea"], 3),
    ],
)
def test_an_unclear_cell_is_asked_about(cells, classes_if_split):
    lines = ["file,label", *(f"{at}.jpg,{cell}" for at, cell in enumerate(cells))]
    with pytest.raises(InputError, match=r"data\.multi_label=true"):
        read(lines)
    assert len(read(lines, multi_label=True).classes) == classes_if_split
    assert len(read(lines, multi_label=False).classes) == len(set(cells))


def test_one_picture_listed_twice_or_many_blanks_are_asked_about():
    with pytest.raises(InputError, match=r"0\.jpg has several labels \(a \+ b\)"):
        read(["file,label", "0.jpg,a", "0.jpg,b", "1.jpg,a", "2.jpg,b"])
    with pytest.raises(InputError, match="blank cells"):
        read(["file,label", "0.jpg,a;b", "1.jpg,a;c", "2.jpg,", "3.jpg,", "4.jpg,"])
    marked = read(["file,label", "0.jpg,a;b", "1.jpg,a;c", "2.jpg,", "3.jpg,[]", "4.jpg,?"])
    assert (labels_of(marked), len(marked.unlabelled)) == ([["a", "b"], ["a", "c"], []], 2)


def test_lists_and_matrices_from_python():
    pictures = [photo(at) for at in range(len(TRUTH))]
    matrix = pd.DataFrame([{n: int(n in each) for n in ("dune", "sea", "sun")} for each in TRUTH])
    for labels in (TRUTH, list(map(set, TRUTH)), pd.Series(TRUTH), matrix):
        assert labels_of(read_memory(pictures, labels)) == TRUTH
    assert np.array_equal(read_memory(pictures, matrix.to_numpy()).matrix, matrix)
    assert read_memory(pictures, np.eye(3)[[0, 1, 2, 0, 1, 2]]).matrix is None


def test_a_split_keeps_rare_labels_in_both_parts():
    matrix = np.random.default_rng(0).random((300, 8)) < [
        0.6,
        0.5,
        0.3,
        0.1,
        0.05,
        0.02,
        0.02,
        0.01,
    ]
    split = hold_out(read_memory([photo()] * 300, matrix), np.arange(300), 0.15, 0)
    assert all(split.counts(part).all() for part in (0, 1))


def test_figures_equal_scikit_learns():
    rng, task = np.random.default_rng(0), MultiLabelTask(list("abcd"))
    truth = rng.random((150, 4)) < [0.5, 0.3, 0.1, 0.05]
    scores = (
        task.probabilities(rng.normal(size=truth.shape) + 2 * truth - 1).round(1).clip(0.01, 0.99)
    )
    answers = task.decide(scores, {"a": 0.3})
    outputs = Outputs(scores, answers, *np.zeros((2, 150), bool), scores)
    about = {"classes": task.classes, "names": [""] * 150, "groups": np.arange(150)}
    predictions = task.predictions_class.of([outputs], truth, origin=Origin.TEST, **about)
    found = task.evaluation_class(predictions, "m", "d").as_dict()
    assert found["mean_average_precision"] == pytest.approx(
        metrics.average_precision_score(truth, scores)
    )
    assert found["f1"] == pytest.approx(metrics.f1_score(truth, answers, average="macro"))
    assert found["accuracy"] == metrics.accuracy_score(truth, answers)
    assert found["loss"] == pytest.approx(metrics.log_loss(truth.ravel(), scores.ravel()))
    ours = [
        [row[key] for row in found["classes"]] for key in ("precision", "recall", "f1", "count")
    ]
    np.testing.assert_allclose(ours, metrics.precision_recall_fscore_support(truth, answers))
    low, high = found["mean_average_precision_interval"]
    assert low < found["mean_average_precision"] < high < low + 0.3


def picture(seed):
    """A dim picture with a patch of each colour that its seed's bits name."""
    image = photo(seed).point(lambda level: level // 3)
    labels = [name for at, name in enumerate(NAMES) if seed >> at & 1]
    for name in labels:
        left = 32 * NAMES.index(name)
        image.paste(name.replace("green", "lime"), (left, 8, left + 30, 64))
    return image, labels


@pytest.mark.parametrize(
    "keys",
    [
        {"model.name": "mobilenet_v3", "data.size": 64, "decision.recall": {"red": 0.8}},
        QUICK | {"train.epochs": 12, "train.optimizer": "adam", "data.split": 0.25},
    ],
    ids=["default", "gradient"],
)
def test_from_a_table_to_every_way_of_predicting(keys, cli):
    rows = []
    for seed in range(112):
        image, labels = picture(seed)
        folder = Path("old" if seed < 96 else "new")
        folder.mkdir(exist_ok=True)
        image.save(folder / f"{seed:03}.png")
        rows.append(f"{seed:03}.png,{';'.join(labels)}")
    for folder, own in (("old", rows[:96]), ("new", rows[96:])):
        Path(folder, "labels.csv").write_text("\n".join(["file,labels", *own]))
    model, truth = paddlecls.train("old", overrides=keys), [picture(s)[1] for s in range(96, 112)]

    found = cli(
        "infer", "-m", "runs/old", "new", "--json", "--csv", "a.csv", "--plot", "a.png"
    ).json
    answers = [sorted(each["labels"]) for each in found]
    right = np.mean([answer == labels for answer, labels in zip(answers, truth, strict=True)])
    figures = cli("eval", "-m", "runs/old", "new", "--json", "--report").json
    assert figures["accuracy"] == right >= 0.75 and figures["mean_average_precision"] > 0.95
    written = csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines())
    assert [row["label"] for row in written] == [";".join(each["labels"]) or "[]" for each in found]
    assert "mAP" in cli("eval", "-m", "runs/old", "--list").out
    assert model.evaluate("runs/old/train.txt").basis == "training pictures"
    assert "Labels that may be missing" in Path("runs/old/report.html").read_text("utf-8")

    client = TestClient(create_app(model), base_url="http://127.0.0.1")
    served = client.post("/predict", content=encoded(picture(103)[0], "PNG")).json()
    assert served[0]["labels"] == found[7]["labels"]
    for form in ("paddle", "onnx"):
        exported = paddlecls.load(paddlecls.export(model, form, form))
        np.testing.assert_allclose(
            exported.predict_proba("new"), model.predict_proba("new"), atol=1e-3
        )
        assert [sorted(each.labels) for each in exported.predict("new")] == answers
    assert cli("infer", "-m", "runs/old", "new/103.png", "--sort-into", "sorted").status == 0
    assert len(list(Path("sorted").rglob("*.png"))) == (
        1 if found[7]["unfamiliar"] else len(answers[7])
    )


@pytest.mark.parametrize("unknown", ["NA,NA,NA", ",,", "1,?,0"])
def test_a_row_of_unknown_ticks_is_unlabelled(unknown):
    lines = table(ticks, "file,dune,sea,sun")
    images = read([*lines[:-1], f"5.jpg,{unknown}"], multi_label=True)
    assert labels_of(images) == TRUTH[:-1] and len(images.unlabelled) == 1


def test_a_column_of_folds_is_no_label():
    lines = table(lambda labels: f"{ticks(labels)},{len(labels) % 2}", "file,dune,sea,sun,fold")
    assert labels_of(read(lines)) == TRUTH


def test_a_second_column_of_labels_is_asked_about_and_can_be_named():
    lines = table(lambda labels: ",".join(labels) or "[]", "file,species,species2")
    with pytest.raises(InputError, match="'species', 'species2'"):
        read(lines)
    images = read(lines, label_column="species,species2")
    assert [labels for labels in labels_of(images) if labels] == [each for each in TRUTH if each]


def test_a_row_that_says_absent_gives_no_label():
    lines = [
        f"{at}.jpg,{name},{int(name in labels)}"
        for at, labels in enumerate(TRUTH)
        for name in ("dune", "sea", "sun")
    ]
    assert labels_of(read(["file,label,present", *lines])) == TRUTH


def test_two_opinions_are_not_two_labels():
    lines = [f"{at}.jpg,{name},{who}" for at in range(6) for who, name in enumerate(("sea", "sun"))]
    with pytest.raises(InputError, match="annotators disagree"):
        read(["file,label,annotator", *lines])


@pytest.mark.parametrize("absent", [0, -1])
def test_a_matrix_row_with_a_gap_is_unlabelled(absent):
    matrix = np.array([[1, absent], [1, 1], [absent, 1], [1, 1], [np.nan, 1]])
    images = read_memory([photo(at) for at in range(5)], matrix)
    assert images.matrix.tolist() == (matrix[:4] == 1).tolist()
