import shutil
from pathlib import Path

import pytest

import paddlecls
from paddlecls.comparison import compare
from tests.helpers import HOSTILE_CLASSES, QUICK, make_classes, make_files, photo

pytestmark = pytest.mark.usefixtures("no_report")
HEAD = {"model.name": "mobilenet_v3", "data.size": 32}


def train(source, out, labels=None, **keys):
    keys = {**QUICK, "train.epochs": 1, **{k.replace("_", ".", 1): v for k, v in keys.items()}}
    return paddlecls.train(source, labels, config="animals", overrides=keys, out=out)


def test_the_table_and_json_hold_each_runs_own_figures(small_model, photos, cli):
    other, first = train(photos, "other"), small_model.path.parent
    rows = cli("compare", first, "other", "--json").json
    for row, model in zip(rows, (small_model, other), strict=True):
        assert (row["accuracy"], row["count"]) == (model.evaluate().accuracy, 6)
        assert row["parameters"] == sum(int(each.size) for each in model.layer.parameters())
        assert row["megabytes"] == model.path.stat().st_size / 1e6
        assert row["ms"] > 0 and row["training_seconds"] is not None
    assert [row["run"] for row in rows] == [str(first), "other"]
    assert rows[1]["settings"] == {"train.epochs": "1", "train.learning_rate": "0.001"}
    result = cli("compare", first, "other")
    assert "95% interval" in result.out and "6 held-out pictures" in result.out
    assert Path("runs/compare-2/report.html").is_file()
    assert cli("compare", first, "other", "--out", "other").refuses("already exists")
    assert cli("compare", "other", "other").refuses("twice")
    assert cli("compare", first, "other", "-o", "train.epochs=3").refuses("no effect")


def test_no_picture_that_trained_a_model_counts_under_any_name(small_model, photos, new_photos):
    shutil.copytree(photos, "copy")
    shutil.copytree(new_photos, "copy", dirs_exist_ok=True)
    exported = paddlecls.export(small_model, "export", "paddle")
    comparison = compare([small_model, exported], "copy")
    assert comparison.count == 6 + 9
    assert "Left out 42 pictures" in comparison.notes[0]
    assert not comparison.pairs[0].differs
    assert comparison.results[1].parameters >= comparison.results[0].parameters
    assert compare([small_model, exported]).count == 6
    with pytest.raises(paddlecls.InputError, match="Every picture"):
        compare([small_model, exported], small_model.path.with_name("train.txt"))
    with pytest.raises(paddlecls.InputError, match="--on SOURCE"):
        compare([exported])


def test_out_of_fold_answers_serve_where_the_default_trainer_saw_everything(small_model, photos):
    shutil.copytree(photos, "copy")
    make_files(Path("copy"), "red/more1.jpg", "red/more2.jpg", tint=0)
    head = paddlecls.train("copy", overrides=HEAD, out="head")
    comparison = compare([small_model, head])
    assert comparison.count == 6 + 2  # the first model's held-out ones, and those it never saw
    assert any("out-of-fold" in note for note in comparison.notes)
    assert "train.epochs" not in comparison.settings
    assert comparison.settings["train.method"] == ["gradient", "probe"]
    with pytest.raises(paddlecls.InputError, match="Every picture"):
        compare([small_model, head], "copy")


def test_runs_are_compared_after_their_pictures_have_gone():
    make_classes(Path("set"), {"a": 9, "b": 9})
    archive = shutil.make_archive("set", "zip", "set")
    models = [train(archive, "one"), train(archive, "two", seed=1)]
    assert compare([models[0], models[1].save("alone.safetensors")]).count == 4
    Path(archive).unlink()
    assert compare(models).count == 4


def test_classes_that_are_not_shared_are_reported_apart(small_model, photos, new_photos):
    paths = sorted(photos.glob("[rg]*/*"))
    two = train(paths, "two", [path.parent.name for path in paths])
    comparison = compare([small_model, two], new_photos)
    assert comparison.count == 6
    first, second = comparison.results
    assert (first.other_classes, first.other_accuracy.total) == (["blue"], 3)
    assert (second.other_classes, second.other_accuracy.total) == ([], 0)
    strangers = train(paths, "strangers", [path.parent.name.upper() for path in paths])
    with pytest.raises(paddlecls.InputError, match="share no class"):
        compare([two, strangers])


def test_several_labels_a_picture_are_refused(small_model, photos, cli):
    paths = sorted(photos.glob("*/*"))
    labels = [[path.parent.name, "red"] for path in paths]
    train(paths, "several", labels)
    assert cli("compare", small_model.path, "several").refuses("several labels")
    assert cli("shrink", "-m", "several").refuses("several labels")
    with pytest.raises(paddlecls.InputError, match="several labels"):
        compare([small_model], paths, labels)


def test_a_real_difference_is_found_unless_the_pictures_are_few_groups(small_model, photos):
    paths = sorted(photos.glob("*/*"))
    shifted = {"red": "green", "green": "blue", "blue": "red"}
    keys = {"train_epochs": 6, "train_learning_rate": 0.01}
    wrong = train(paths, "wrong", [shifted[path.parent.name] for path in paths], **keys)
    for tint, name in enumerate(shifted):
        make_files(Path("new"), *(f"{name}/cam{n % 2}_{n}.jpg" for n in range(6)), tint=tint)
    comparison = compare([wrong, small_model], "new")
    assert comparison.pairs[0].differs and comparison.best.run == str(small_model.path.parent)
    assert comparison.as_list()[1]["better_than"] == ["wrong"]
    grouped = compare([wrong, small_model], "new", overrides={"data.group": r"(cam\d)"})
    assert not grouped.pairs[0].differs


def test_the_page_shows_names_as_text_and_fits_a_phone(photos, page):
    paths = sorted(photos.glob("*/*"))
    models = [
        train(
            paths,
            f"_run {turn} & $x^{{$",
            [HOSTILE_CLASSES[(at // 16 + turn) % 3] for at in range(48)],
            train_epochs=4,
            train_learning_rate=0.01,
        )
        for turn in range(2)
    ]
    comparison = compare(models)
    assert "label 6 pictures differently" in " ".join(comparison.notes)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(comparison.page.absolute().as_uri())
    assert HOSTILE_CLASSES[0] in page.inner_text("main")
    assert page.locator("figure").count() > 0 and page.locator("img.plot").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert not page.problems and not [url for url in page.requests if url.startswith("http")]
    assert "'=1+1" in comparison.page.with_name("disagreements.csv").read_text("utf-8-sig")


def test_a_corrected_copy_of_a_folder_gives_the_labels(cli):
    make_classes(Path("right"), {"red": 10, "green": 10})
    shutil.copytree("right", "wrong")
    for at, file in enumerate(sorted(Path("wrong/red").iterdir())[:3]):
        file.rename(f"wrong/green/misfiled{at}.jpg")
    paddlecls.train("wrong", overrides=HEAD, out="before")
    after = paddlecls.train("right", overrides=HEAD, out="after")
    assert "label 3 pictures differently" in " ".join(cli("compare", "before", "after").out.split())
    row = cli("compare", "before", "after", "--json").json[1]
    assert (row["accuracy"], row["count"]) == (after.evaluate().accuracy, 20)


def test_files_that_changed_after_training_are_left_out(cli):
    make_classes(Path("set"), {"red": 10, "green": 10})
    for out in ("one", "two"):
        paddlecls.train("set", overrides=HEAD, out=out)
    photo(777).save(min(Path("set/red").iterdir()))
    assert [row["count"] for row in cli("compare", "one", "two", "--json").json] == [19, 19]
