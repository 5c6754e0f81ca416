import csv
import shutil
from pathlib import Path

import pytest
from PIL import Image

from paddlecls.files import safe_name
from tests.helpers import HOSTILE_CLASSES, ROOT, encoded, make_files, photo, python

TINY = ("-o", "model.name=my_cnn", "-o", "data.size=32", "-o", "train.epochs=1")


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_the_tools_run_the_embedded_recipe_and_print_only_our_own_lines():
    recipe = ("-c", ROOT / "configs/animals.yaml")
    trained = python(ROOT / "tools/train.py", *recipe, "-o", "train.epochs=1", "-o", "data.size=32")
    starts = [line.split()[0] for line in trained.stderr.splitlines()]
    assert starts == ["This", "sample:animals:", "Device:", "Held", "Run:", "Epoch"]
    assert trained.stdout.startswith("class")
    assert '"count": 21' in python(ROOT / "tools/eval.py", *recipe, "--json").stdout
    inferred = python(ROOT / "tools/infer.py", *recipe)
    assert (inferred.stdout.count("true: "), inferred.stderr) == (7, "")
    assert python(ROOT / "tools/export_model.py", *recipe, "--out", "out").stdout == "out\n"


@pytest.mark.parametrize(
    "arguments", [["--help"], ["train", "-c", "animals", "-o", "train.epoch=1"]]
)
def test_help_and_refusals_import_nothing_heavy(arguments):
    code = (
        f"import sys, atexit; atexit.register(lambda: print({{'paddle', 'numpy'}} & "
        f"set(sys.modules)));from paddlecls.cli import main; main({arguments})"
    )
    assert python("-c", code).stdout.endswith("set()\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("trian", "Did you mean 'train'"),
        ("infer -m x --top 3", "Did you mean '--top-k'"),
        ("infer -m x --top-k 0", "whole number"),
        ("eval", "-m MODEL"),
        ("eval -m a -m b", "-m/--model is given twice"),
        ("infer -m a x.jpg --csv a.csv y.jpg --csv=b.csv", "--csv is given twice"),
        ("train -c animals --config scratch", "given twice"),
        ("serve -m a --port 8000 --port 8001", "given twice"),
        ("eval -c animals", "no finished run"),
        ("eval -m nowhere", "does not exist"),
        ("train", "No pictures were given"),
        ("train -c animal", "Did you mean 'animals'"),
        ("train -c animals missing.zip", "missing.zip does not exist"),
        ("train -c animals -o device=gpu:7", "GPUs"),
        ("train -c animals -o decision.recall={tigre:0.9}", "Did you mean 'tiger'"),
        ("train -c animals -o model.name=nets.py:Gone", "could not be built"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_run(cli, arguments, words):
    assert cli(*arguments.split()).refuses(words)
    assert not Path("runs").exists()


def test_sets_that_cannot_train(cli, tmp_path):
    assert cli("train", make_files(tmp_path / "one", "cat/1.jpg", "cat/2.jpg")).refuses(
        "only one class"
    )
    odd = make_files(
        tmp_path / "odd",
        *(f"train/{name}/1.jpg" for name in "abc"),
        *(f"val/{name}/2.jpg" for name in "bcd"),
    )
    assert cli("train", odd).refuses("'d'")


@pytest.mark.usefixtures("no_report")
def test_broken_files_are_named_before_training_and_left_out(cli, photos):
    shutil.copytree(photos, "set")
    Path("set/red/half.jpg").write_bytes(encoded(photo())[:900])
    Path("set/blue/empty.png").touch()
    before_training = cli("train", "set", *TINY).err.partition("Epoch")[0]
    assert all(
        words in before_training for words in ("half.jpg", "empty.png", "2 unreadable files")
    )
    assert "half.jpg" not in Path("runs/set/train.txt").read_text("utf-8") + Path(
        "runs/set/eval.txt"
    ).read_text("utf-8")


@pytest.mark.usefixtures("no_report")
def test_a_recipe_stands_for_its_newest_run(cli, photos):
    archive = shutil.make_archive("photos", "zip", photos)
    cli("train", "-c", "animals", photos, *TINY, "-o", "seed=1")
    cli("train", "-c", "animals", archive, *TINY, "--out", "elsewhere")
    assert cli("eval", "-c", "animals", "--json").json["model"].startswith("elsewhere")
    assert cli("eval", "-c", "animals", "-o", "seed=1", "--json").json["model"].startswith("runs")
    assert len(cli("infer", "-c", "animals", "--json").json) == 3


def test_eval_names_each_pictures_classes(cli, small_model, new_photos):
    result = cli("eval", "-m", small_model.path.parent, new_photos, "--list", "--out", "out")
    assert all(
        words in result.out
        for words in ("new0.jpg", "9 of 9", "95% interval", str(small_model.path), str(new_photos))
    )
    assert [(row["label"], row["predicted"]) for row in table("out/predictions.csv")][::3] == [
        (c, c) for c in small_model.classes
    ]


def test_infer_goes_on_past_a_broken_file(cli, small_model, new_photos):
    Path("broken.jpg").write_bytes(b"<html>")
    result = cli(
        "infer",
        "-m",
        small_model.path,
        "broken.jpg",
        "--top-k",
        5,
        new_photos / "red",
        "gone.jpg",
        "--json",
    )
    assert result.status == 1 and "broken.jpg" in result.err and "gone.jpg" in result.err
    assert [
        (each["label_names"][0], each["class_ids"][0], len(each["scores"])) for each in result.json
    ] == [("red", 2, 3)] * 3


def test_infer_reads_an_archive_into_a_csv_whose_names_stay_text(cli, default_model, new_photos):
    assert (
        cli(
            "infer",
            "-m",
            default_model.path,
            shutil.make_archive("a", "gztar", new_photos),
            "--csv",
            "out.csv",
        ).status
        == 0
    )
    assert {row["label"] for row in table("out.csv")} == {
        "'=1+1",
        HOSTILE_CLASSES[0],
        HOSTILE_CLASSES[2],
    }


def test_sorting_copies_and_never_overwrites(cli, small_model, new_photos):
    shutil.copytree(new_photos, "in")
    make_files(Path("in"), "more/new0.jpg", tint=0)
    for _ in range(2):
        assert cli("infer", "-m", small_model.path, "in", "--sort-into", "in/sorted").status == 0
    originals = [
        path.read_bytes() for folder in ("red", "more") for path in Path("in", folder).iterdir()
    ]
    assert sorted(path.read_bytes() for path in Path("in/sorted/red").iterdir()) == sorted(
        originals
    )
    assert cli("infer", "-m", small_model.path, "in", "--sort-into", ".").refuses("another folder")


def test_any_class_name_makes_one_harmless_folder():
    assert [safe_name(name) for name in ("T-shirt/top", "..", "nul", "猫")] == [
        "T-shirt%2Ftop",
        "%2E%2E",
        "nul_",
        "猫",
    ]


def test_a_plot_replaces_only_an_earlier_plot(cli, small_model):
    photo().save("mine.png")
    assert cli("infer", "-m", small_model.path, "--plot", "mine.png").refuses("already exists")
    assert cli(
        "infer", "-m", small_model.path, "--csv", small_model.path.with_name("predictions.csv")
    ).refuses("already exists")
    for extra in ([], ["--explain"]):
        assert cli("infer", "-m", small_model.path, "--plot", "plot.png", *extra).status == 0
    assert Image.open("plot.png").width > 1000 and Image.open("mine.png").size == (96, 72)
