"""Awkward sources: each is read rightly or refused, and nothing in it is passed over unsaid."""

import random
import zipfile
from pathlib import Path

import openpyxl
import pytest

from paddlecls import InputError
from paddlecls.config import DataConfig
from paddlecls.data.imageset import Split, splits_named
from paddlecls.data.readers.lists import write_lists
from paddlecls.data.readers.sources import read_source
from paddlecls.data.readers.trees import RUN_MARK

TWO = "cat/1.jpg dog/2.jpg"
FLAT = "img/a.jpg img/b.jpg img/c.jpg"
SITES = "north/a.jpg north/b.jpg south/c.jpg"


def build(pictures, files=None, root="set"):
    """Readers look only at names, so the pictures are empty."""
    names = pictures.split() if isinstance(pictures, str) else pictures
    for name, text in {**dict.fromkeys(names, ""), **(files or {})}.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_text(text, encoding="utf-8")
    return Path(root)


def read(source, known=(), **options):
    return read_source(DataConfig(**options), source, known=known)


def summary(images):
    """Return 'file:class' for each picture, with ':val' or ':test' where it is held out."""
    triples = zip(images.names, images.labels, images.splits, strict=True)
    found = [f"{Path(n).stem}:{images.classes[c]}{('', ':val', ':test')[s]}" for n, c, s in triples]
    return " ".join(sorted(found + [f"{Path(each.name).stem}:?" for each in images.unlabelled]))


READ = {
    "instalments beside a table": (
        "images_part_1/a.jpg images_part_2/b.jpg",
        {"meta.csv": "lesion_id,image_id,dx,age\nL1,a,nv,5\nL2,b,mel,6"},
        "a:nv b:mel",
        "",
    ),
    "sides with a prefix": (
        "z_train/cat/1.jpg z_train/dog/2.jpg z_test/3.jpg",
        {},
        "1:cat 2:dog 3:?",
        "1 test picture",
    ),
    "evaluation beside validation": (
        "training/cat/1.jpg training/dog/2.jpg validation/cat/3.jpg evaluation/dog/4.jpg",
        {},
        "1:cat 2:dog 3:cat:val 4:dog:test",
        "",
    ),
    "a folder of masks": (
        "cat/images/1.jpg cat/masks/1.png dog/images/2.jpg dog/masks/2.png",
        {},
        "1:cat 2:dog",
        "2 pictures that are masks",
    ),
    "masks named after the photos": (
        "cat/1.jpg dog/2.jpg masks/1.png dog/mask_2.png",
        {},
        "1:cat 2:dog",
        "2 pictures that are masks",
    ),
    "numbered sides": (
        "1_train/cat/1.jpg 1_train/dog/2.jpg 2_test/dog/3.jpg",
        {},
        "1:cat 2:dog 3:dog:test",
        "",
    ),
    "a class's number and name": (
        "a.jpg b.jpg",
        {"t.csv": "file,Label,ClassName\na,1,x\nb,0,y"},
        "a:x b:y",
        "",
    ),
    "masks among the photos": (f"{TWO} cat/1_mask.png", {}, "1:cat 2:dog", "masks"),
    "a class called mask": ("mask/1.jpg no_mask/1.jpg", {}, "1:mask 1:no_mask", ""),
    "classes named for their pictures": (
        "cat_images/1.jpg steam_train/2.jpg",
        {},
        "1:cat_images 2:steam_train",
        "",
    ),
    "a set inside itself": (f"{TWO} z/cat/1.jpg z/dog/2.jpg", {}, "1:cat 2:dog", "second copy"),
    "untagged pictures": (f"{TWO} no_label/3.jpg", {}, "1:cat 2:dog 3:?", "no_label"),
    "defects only under test": (
        "train/good/1.png test/good/2.png test/crack/3.png ground_truth/crack/3_mask.png",
        {},
        "1:good 2:good:test 3:crack:test",
        "ground_truth",
    ),
    "bare lists give the split": (
        "images/cat/1.jpg images/dog/2.jpg images/dog/3.jpg images/dog/4.jpg",
        {"meta/train.txt": "cat/1\ndog/2", "meta/test.txt": "dog/3"},
        "1:cat 2:dog 3:dog:test",
        "1 picture in no list",
    ),
    "a table of labels and a list of test pictures": (
        FLAT,
        {"labels.csv": "file,label\na,x\nb,y\nc,x", "test.txt": "c.jpg"},
        "a:x b:y c:x:test",
        "",
    ),
    "boxes after the label": (
        FLAT,
        {"l.txt": "a.jpg\tx\t0\t0\t9\t9\nb.jpg\ty\t0\t1\t9\t9\nc.jpg\ty\t0\t1\t9\t9"},
        "a:x b:y c:y",
        "numbers after each label",
    ),
    "classes called 1, 2 and 3": (
        FLAT,
        {"train.txt": "a.jpg 1\nb.jpg 2\nc.jpg 3", "labels.txt": "1\n2\n3"},
        "a:1 b:2 c:3",
        "",
    ),
    "classes called 1, 2 and 3, numbered from 0": (
        FLAT,
        {"train.txt": "a.jpg 0\nb.jpg 1\nc.jpg 2", "labels.txt": "1\n2\n3"},
        "a:1 b:2 c:3",
        "",
    ),
    "missing labels": (FLAT, {"t.csv": "file,label\na,x\nb,NA\nc,?"}, "a:x b:? c:?", ""),
    "a name with a comma": (
        "a.jpg b.jpg",
        {"t.csv": 'file,label\na,"tench, Tinca"\nb,cod'},
        "a:tench, Tinca b:cod",
        "",
    ),
    "row numbers": (
        "img/0.jpg img/1.jpg",
        {"t.csv": "Unnamed: 0,id_code,label\n0,1,x\n1,0,y"},
        "0:y 1:x",
        "",
    ),
    "a split column known by its cells": (
        FLAT,
        {"t.csv": "file,label,data set\na,x,train\nb,y,train\nc,x,valid"},
        "a:x b:y c:x:val",
        "",
    ),
    "a flag for validation": (
        FLAT,
        {"t.csv": "file,label,is_valid\na,x,False\nb,y,False\nc,x,True"},
        "a:x b:y c:x:val",
        "",
    ),
    "folds": (FLAT, {"t.csv": "file,label,fold\na,x,0\nb,y,1\nc,x,2"}, "a:x b:y c:x", "'fold'"),
    "namesakes in two sides": (
        "train/1.jpg train/2.jpg test/1.jpg",
        {"Training_set.csv": "file,label\n1.jpg,x\n2.jpg,y", "Testing_set.csv": "file\n1.jpg"},
        "1:? 1:x 2:y",
        "",
    ),
    "a folder column": (
        "batch1/May/1.jpg batch2/May/1.jpg",
        {"t.csv": "File,RelativePath,Species\n1.jpg,batch1\\May,x\n1.jpg,batch2\\May,y"},
        "1:x 1:y",
        "",
    ),
    "0/1 columns in each side": (
        "train/a.jpg train/b.jpg valid/a.jpg valid/c.jpg",
        {
            "train/_classes.csv": "filename, x, y, Unlabeled\na.jpg, 1, 0, 0\nb.jpg, 0, 1, 0",
            "valid/_classes.csv": "filename, x, y, Unlabeled\na.jpg, 0, 1, 0\nc.jpg, 0, 0, 1",
        },
        "a:x a:y:val b:y c:?",
        "",
    ),
    "Label Studio": (
        ["p/a.jpg", "p/b b.jpg"],
        {
            "e.csv": "annotator,choice,id,image\n1,x,1,/data/upload/1/0a1b2c3d-a.jpg\n"
            "1,y,2,/data/local-files/?d=p/b%20b.jpg"
        },
        "a:x b b:y",
        "",
    ),
    "a table of credits": (
        TWO,
        {"credits.csv": "file,author,url\n1.jpg,A,u\n2.jpg,B,v", "cat/clip.mp4": ""},
        "1:cat 2:dog",
        "Not used: cat/clip.mp4, credits.csv",
    ),
    "a table that numbers the folders": (
        f"{TWO} dog/3.jpg",
        {"t.csv": "file,label\n1.jpg,0\n2.jpg,1"},
        "1:cat 2:dog 3:dog",
        "",
    ),
}


@pytest.mark.parametrize("case", READ)
def test_awkward_sources_are_read(case, capsys):
    pictures, files, expected, said = READ[case]
    assert summary(read(build(pictures, files))) == expected
    err = capsys.readouterr().err
    assert said in err if said else err == ""


@pytest.mark.parametrize(
    ("pictures", "files", "message"),
    [
        (SITES, {"t.csv": "file,label\na,x\nb,y\nc,x"}, "different classes.*class_level"),
        (SITES, {"t.csv": "file,animal,age\na,x,1\nb,y,2"}, "label_column.*class_level"),
        (SITES, {"t.json": '{"a.jpg": "x", "b.jpg": "y"}'}, r"t\.json may give labels"),
        (SITES, {"t.txt": "x a.jpg\ny b.jpg"}, r"t\.txt may give labels"),
        (SITES, {"labels.csv": "a.jpg 1.0  mono\nb.jpg 0.0  poly"}, "column 2, column 3"),
        ("n/1.jpg n/2.jpg s/3.jpg", {"labels.txt": "1 x\n2 y\n3 x"}, "different classes"),
        ("train/a.jpg test/b.jpg", {"sample.csv": "id,label\nb,1"}, "Only held-out"),
        (TWO, {"train_test_split.txt": "1 0\n2 1"}, "may give labels or a split"),
        (TWO, {"t.csv": "file,label\n1.jpg,dog\n2.jpg,cat"}, "different classes"),
        ("batch_1/1.jpg batch_2/2.jpg", {}, "would make an odd class"),
        (f"{TWO} test/3.jpg", {}, "test would make an odd class"),
        (f"{TWO} z/cat/3.jpg z/dog/4.jpg", {}, "z would make an odd class"),
        ("train/a/1.jpg train/b/2.jpg val/a/3.jpg extra/b/4.jpg", {}, "extra beside it"),
        (" ".join(f"{c}/{n}.{e}" for c in "ab" for n in "12" for e in ("jpg", "png")), {}, "mask"),
        ("train/a.jpg test/b.jpg", {"sample_submission.csv": "id,label\nb,1"}, "one folder"),
        (FLAT, {"train.txt": "a.jpg b.jpg\nb.jpg c.jpg"}, "line 1"),
        (FLAT, {"t.csv": "file,label\na.jpg,0.1 0.9"}, "not a class"),
        (FLAT, {"t.csv": "file,label\na,x\nd,x\ne,y"}, r"'d' under .*, nor 'e' \(line 4\)"),
        (FLAT, {"train.txt": "a.jpg 1\nb.jpg 2", "labels.txt": "1\n2\n3"}, r"labels\.txt"),
        ("1.jpg 2.jpg", {"t.csv": "id,code,label\n1,2,x\n2,1,y"}, "could be named by"),
        (FLAT, {"train.txt": "a.jpg 0\nb.jpg 1", "val.txt": "gone.jpg 0"}, r"val\.txt, line 1"),
        (
            FLAT,
            {"train1.txt": "a.jpg 0", "test1.txt": "b.jpg 1", "train2.txt": "b.jpg 1"},
            "in different ways",
        ),
    ],
)
def test_what_could_change_the_labels_or_split_stops_the_reading(pictures, files, message):
    with pytest.raises(InputError, match=message):
        read(build(pictures, files))


def test_the_options_that_messages_name_settle_them():
    root = build(SITES, {"t.csv": "file,animal,age\na,x,1\nb,y,2"})
    assert summary(read(root, class_level=1)) == "a:north b:north c:south"
    assert summary(read(root, label_column="animal")) == "a:x b:y"


def test_a_models_classes_settle_between_folders_and_a_table():
    root = build(SITES, {"t.csv": "file,animal,age\na,x,1\nb,y,2", "t.json": '["a.jpg", "b.jpg"]'})
    assert summary(read(root, ["north", "south"])) == "a:north b:north c:south"
    build("", {"t.csv": "file,label\na,x\nb,y\nc,x"})
    assert summary(read(root, ["x", "y"])) == "a:x b:y c:x"


def test_a_table_gives_groups_to_class_folders():
    root = build(f"{TWO} dog/3.jpg", {"t.csv": "file,camera\n1.jpg,n\n2.jpg,s\n3.jpg,n"})
    images = read(root, group="camera")
    assert (summary(images), images.groups.tolist()) == ("1:cat 2:dog 3:dog", [0, 1, 0])


def test_a_table_counts_the_pictures_that_it_lacks(capsys):
    images = read(build(FLAT, {"t.csv": "file,label\na,x\nb,"}) / "t.csv")
    assert "1 picture not in t.csv" in capsys.readouterr().err
    assert "1 more with no label" in images.describe()


def test_sides_are_known_in_company():
    assert splits_named(["steam_train", "contest", "interval", "blood_test"]) == {}
    assert splits_named(["ZooTrain", "ZooTest"]) == {"ZooTrain": 0, "ZooTest": 2}
    assert splits_named(["train", "eval"])["eval"] == Split.VALIDATION


def test_a_workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes on the survey"])
    sheet = book.create_sheet()
    for row in (["Spring"], ["photo", "label"], [1, "x"], [2, 3.0], [3, None]):
        sheet.append(row)
    book.save(path := build("1.jpg 2.jpg 3.jpg") / "t.xlsx")
    assert summary(read(path)) == summary(read(path.parent)) == "1:x 2:3 3:?"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="cannot be read"):
        read(path)


def test_a_deflate64_zip_gets_its_cause():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a/1.jpg", "")
        archive.filelist[0].compress_type = 9
    with pytest.raises(InputError, match=r"Deflate64.*Unpack it"):
        read("a.zip")


def test_a_runs_own_lists_are_read_back():
    images = read(build("train/1/a.jpg train/2/b.jpg train/3/c.jpg val/2/d.jpg"))
    write_lists(images, build("", {RUN_MARK: "", "a.csv": f"{images.names[0]},3"}, "run"), 0)
    assert summary(read("run")) == summary(read("run/train.txt")) == summary(images)
    assert summary(read("run/eval.txt", images.classes)) == "d:2"
    assert summary(read("run/train.txt", images.classes)) == "a:1 b:2 c:3"


def test_several_sources_make_one_set():
    table = "file,label,camera\na,dog,n\nb,fox,s\nc,,s"
    jan = build(FLAT, {"jan.csv": table, "more.csv": "file,label,camera\nc,fox,n\na,dog,n"}, "jan")
    feb = build("train/cat/1.jpg train/dog/2.jpg test/dog/3.jpg", root="feb")
    march = build("fox/4.jpg", root="march")
    images = read([march, jan / "jan.csv", feb, feb / "test/..", jan / "more.csv"])
    assert summary(images) == "1:cat 2:dog 3:dog:test 4:fox a:dog b:fox c:fox"
    tables = ("jan/jan.csv", "jan/more.csv")
    assert read_source(DataConfig(source=tables, group="camera")).groups.tolist() == [0, 1, 1]
    assert summary(read(("feb/train", "feb/test"))) == summary(read(feb))


@pytest.mark.parametrize(
    ("table", "message"),
    [("cat/1.jpg,dog", "earlier source"), ("cat/1.jpg,Cat", "both"), ("cat/1.jpg,0", "number")],
)
def test_sources_that_contradict_each_other(table, message):
    build(TWO)
    Path("t.csv").write_text(f"set/{table}")
    with pytest.raises(InputError, match=message):
        read(["set", "t.csv"])


SIDE_NAMES = [
    ("train", "val", "test"),
    ("Training", "Validation", "Evaluation"),
    ("zoo_train", "zoo_valid", "zoo_test"),
    ("train_set", "validate_set", "test_set"),
]


def random_source(rng, root):
    """Write a source from random ingredients, and return each picture's true label and side."""
    classes = rng.choice([["cat", "dog"], ["1", "2", "3"], ["大 狗", "mask", "none"]])
    sides, parts = rng.choice(SIDE_NAMES), rng.choice([[0], [0], [0, 1], [0, 2], [0, 1, 2]])
    parts = [0, 1, 2] if "Evaluation" in sides and 2 in parts else parts  # alone, it validates
    labels_by = rng.choice(["folders", "table", "table", "ticks", "lists"])
    split_by = rng.choice(["folders", "files"] + ["column"] * (labels_by in ("table", "ticks")))
    split_by = split_by if len(parts) > 1 else None
    holders = rng.choice([["images"], ["images_1", "images_2"], ["north", "south"]])
    name = rng.choice(["{}", "IMG_{:04}", "p{}q"])
    restarts, has_masks, has_blanks = (rng.random() < 0.3 for _ in range(3))
    truth = {}
    for part in parts:
        labels = classes * 4 + [None] * 2 * has_blanks
        rng.shuffle(labels)
        for at, label in enumerate(labels):
            folder = (label or "no_label") if labels_by == "folders" else rng.choice(holders)
            number = at if restarts and split_by == "folders" else len(truth)
            side = f"{sides[part]}/" * (split_by == "folders")
            truth[f"{side}{folder}/{name.format(number)}.jpg"] = (label, part)

    spell = rng.choice([str, lambda p: Path(p).name, lambda p: Path(p).stem, "D:/x/{}".format])
    blank, index = rng.choice(["", "NA", "?"]), rng.choice([None, "", "Unnamed: 0", "id"])
    heading, split_heading = rng.choice(["label", "animal"]), rng.choice(["split", "phase"])
    extra, per_side = rng.choice([None, "notes", "weather"]), rng.random() < 0.5
    files = {}
    for path, (label, part) in rng.sample(sorted(truth.items()), len(truth)):
        stem = sides[part] if split_by == "files" else "labels"
        stem = f"{sides[part]}/metadata" if split_by == "folders" and per_side else stem
        if labels_by == "lists":
            files.setdefault(f"{stem}.txt", []).append(f"{spell(path)}\t{label or 'NA'}")
        elif labels_by == "folders" and split_by == "files":
            files.setdefault(f"meta/{stem}.txt", []).append(spell(path))
        elif labels_by != "folders":
            lines = files.setdefault(f"{stem}.csv", [])
            row = {index: max(len(lines) - 1, 0), "image_id": spell(path)}
            ticks = {each: int(each == label) for each in classes}
            row |= ticks if labels_by == "ticks" else {heading: label or blank}
            row |= {extra: rng.choice(["wet", "dry"])}
            row |= {split_heading: sides[part]} if split_by == "column" else {}
            row.pop(None, None)
            lines += [",".join(row)] * (not lines) + [",".join(map(str, row.values()))]
    litter = {
        "README.md": ["Our photos"],
        "notes.txt": ["Taken in May", "by the river"],
        "history.csv": ["epoch,loss", "1,0.5", "2,0.4"],
        "sample_submission.csv": ["id,label", *(f"{Path(path).stem},0" for path in truth)],
    }
    files |= dict(rng.sample(sorted(litter.items()), rng.randrange(3)))
    masks = [path.replace(".jpg", "_mask.png") for path in truth if has_masks]
    build([*truth, *masks], {file: "\n".join(lines) for file, lines in files.items()}, root)
    return truth


def test_a_random_source_is_read_rightly_or_refused(tmp_path):
    seeds, refused = range(300), 0
    for seed in seeds:
        root = tmp_path / str(seed)
        truth = random_source(random.Random(seed), root)
        try:
            images = read(root)
        except InputError:
            refused += 1
            continue
        triples = zip(images.names, images.labels, images.splits, strict=True)
        found = sorted((name, images.classes[label], part) for name, label, part in triples)
        right = sorted((str(root / p), label, part) for p, (label, part) in truth.items() if label)
        assert found == right, seed
        blank = {str(root / path) for path, (label, _) in truth.items() if not label}
        assert {each.name for each in images.unlabelled} == blank, seed
    assert refused < len(seeds) / 2
