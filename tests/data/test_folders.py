import pytest

from paddlecls import InputError
from paddlecls.config import DataConfig
from paddlecls.data.readers.sources import read_source
from tests.helpers import make_files, rows


@pytest.fixture
def read(tmp_path):
    def read(*paths, known=(), **options):
        return read_source(DataConfig(**options), make_files(tmp_path / "set", *paths), known=known)

    return read


@pytest.mark.parametrize(
    "layout",
    [
        "{}/1.jpg",
        "{0}/deep/er/1.jpg",
        "{0}/{0}0/1.jpg",
        "animals/animals/{}/1.jpg",
        "train/{}/1.jpg",
    ],
)
def test_class_folders_at_any_depth(read, layout):
    assert rows(read(layout.format("cat"), layout.format("dog"))) == [
        ("1.jpg", "cat", 0),
        ("1.jpg", "dog", 0),
    ]


@pytest.mark.parametrize(
    ("train", "other", "part"),
    [("train", name, 1) for name in ("val", "Valid", "VALIDATION", "eval")]
    + [
        ("Train", "TEST", 2),
        ("seg_train/seg_train", "seg_test/seg_test", 2),
        ("training_set", "test_set", 2),
        ("训练集", "测试集", 2),
    ],
)
def test_ready_made_splits(read, train, other, part):
    images = read(f"{train}/a/1.jpg", f"{train}/b/2.jpg", f"{other}/b/3.jpg", "seg_pred/4.jpg")
    assert rows(images) == [("1.jpg", "a", 0), ("2.jpg", "b", 0), ("3.jpg", "b", part)]


def test_a_split_inside_each_class(read):
    assert rows(read("a/train/1.jpg", "a/test/2.jpg", "b/train/3.jpg")) == [
        ("1.jpg", "a", 0),
        ("2.jpg", "a", 2),
        ("3.jpg", "b", 0),
    ]


def test_a_class_may_be_called_train(read):
    assert read("bus/1.jpg", "train/2.jpg").classes == ["bus", "train"]


def test_an_unknown_side_is_not_taken_for_a_class(read):
    with pytest.raises(InputError, match="holdout"):
        read("train/a/1.jpg", "train/b/2.jpg", "holdout/a/3.jpg")


def test_labels_in_names_beside_an_unlabelled_test_folder(read):
    images = read(
        *(f"train/{name}.{n}.jpg" for name in ("cat", "dog") for n in (0, 1)), "test1/1.jpg"
    )
    assert (images.classes, images.labels.tolist(), images.form) == (
        ["cat", "dog"],
        [0, 0, 1, 1],
        "labels in file names",
    )


def test_camera_prefixes_are_not_labels(read):
    with pytest.raises(InputError, match="only one class"):
        read("IMG_1.jpg", "IMG_2.jpg", "DSC_1.jpg", "DSC_2.jpg")


def test_junk_is_skipped_quietly(read, tmp_path, capsys):
    junk = (
        ".ipynb_checkpoints/1.jpg",
        "__MACOSX/a/1.jpg",
        "a/._1.jpg",
        "a/.DS_Store",
        "a/Thumbs.db",
        "README.md",
        "a/.cache/2.jpg",
    )
    assert rows(read("a/1.jpg", "b/2.JPG", *junk)) == [("1.jpg", "a", 0), ("2.JPG", "b", 0)]
    assert capsys.readouterr().err == ""


def test_a_run_among_the_photos_is_no_class(read):
    assert read(
        "a/1.jpg", "b/2.jpg", "runs/x/.paddlecls-run", "runs/x/plots/samples.png"
    ).classes == ["a", "b"]


def test_a_missing_or_empty_validation_class_shifts_no_label(read, tmp_path):
    (tmp_path / "set/val/b").mkdir(parents=True)
    images = read("train/a/1.jpg", "train/b/2.jpg", "train/c/3.jpg", "val/a/4.jpg", "val/c/5.jpg")
    assert images.labels.tolist() == [0, 1, 2, 0, 2]


def test_names_come_back_as_typed(read):
    assert read("2/1.jpg", "10/1.jpg", "1/1.jpg", "大 熊猫/1.jpg", "cafe\u0301/1.jpg").classes == [
        "1",
        "2",
        "10",
        "café",
        "大 熊猫",
    ]


def test_cameras_and_species_need_an_answer(read):
    paths = [
        f"{camera}/{species}/1.jpg" for camera in ("north", "south") for species in ("deer", "fox")
    ]
    with pytest.raises(InputError, match="Which level is the class and which the group"):
        read(*paths)
    images = read(*paths, class_level=2, group=1)
    assert (images.classes, images.groups.tolist()) == (["deer", "fox"], [0, 0, 1, 1])
    assert read(*paths, group=2).classes == ["north", "south"]


def test_groups_by_pattern(read):
    paths = ("a/p1_x.jpg", "a/p2_x.jpg", "b/p1_y.jpg", "b/other.jpg")
    assert read(*paths, group=r"(p\d+)_").groups.tolist() == [0, 1, -1, 0]
    with pytest.raises(InputError, match="no picture"):
        read(*paths, group="(nowhere)")


def test_one_known_class_can_be_scored(read):
    assert read("cat/1.jpg", known=["cat", "dog"]).classes == ["cat"]


def test_links_that_loop_are_not_followed(read, tmp_path):
    make_files(tmp_path, "set/a/1.jpg", "outside.jpg")
    for name, target in (("up", ".."), ("higher", "../.."), ("itself", "itself")):
        (tmp_path / "set/a" / name).symlink_to(target)
    assert len(read("b/2.jpg")) == 2


def test_empty_and_missing_folders(tmp_path):
    with pytest.raises(InputError, match="no pictures"):
        read_source(DataConfig(), tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        read_source(DataConfig(source="animals.zip"))


def test_too_many_classes(read, monkeypatch):
    monkeypatch.setattr("paddlecls.limits.CLASSES", 2)
    with pytest.raises(InputError, match="limit is 2"):
        read("a/1.jpg", "b/1.jpg", "c/1.jpg")
