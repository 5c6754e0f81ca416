"""Nothing that a person said is lost."""

import errno
import shutil
from pathlib import Path

import pytest

from paddlecls import InputError
from paddlecls.config import DataConfig
from paddlecls.data.readers.sources import read_source
from paddlecls.labelling import store
from paddlecls.labelling.journal import Answer, Settings
from paddlecls.labelling.photos import Photos
from paddlecls.labelling.table import Table
from tests.helpers import make_files
from tests.labelling.conftest import fill_card, lines_of

A, B, C = (f"DCIM/IMG_000{number}.jpg" for number in range(3))


def short(labeller):
    return {f"DCIM/{Path(path).name}": label for path, label in labeller.labels.items()}


def failing(code):
    def fail(*_):
        raise OSError(code, "it failed")

    return fail


def test_an_edit_in_excel_joins_the_answers_given_meanwhile(start, card):
    labeller, path = start(), card / "labels.csv"
    labeller.tell({A: "red", B: "red"})
    opened = path.read_text("utf-8-sig")
    labeller.tell({C: "blue"})
    edited = opened.replace(f"{B},red", f"{B},green").replace(f"{A},red", f"{A},")
    path.write_text(edited.replace(",", ";"), "utf-8-sig")  # as a European Excel saves it
    assert short(labeller) == short(start()) == {B: "green", C: "blue"}
    labeller.save()
    assert [line["label"] for line in lines_of(path)][:3] == ["", "green", "blue"]


def test_answers_wait_while_the_file_is_locked(start, card, monkeypatch):
    labeller = start()
    labeller.tell({A: "red"})
    with monkeypatch.context() as patch:
        patch.setattr(Table, "write", failing(errno.EACCES))
        labeller.tell({B: "green"})
    assert "Close it in Excel" in labeller.store.problem
    assert short(start()) == {A: "red", B: "green"}
    assert lines_of(card / "labels.csv")[1]["label"] == "green"


def test_on_a_full_disk_an_answer_is_refused_and_the_file_stays_whole(start, card, monkeypatch):
    labeller = start()
    labeller.tell({A: "red"})
    before = (card / "labels.csv").read_bytes()
    monkeypatch.setattr("os.fsync", failing(errno.ENOSPC))
    monkeypatch.setattr(store, "append_step", failing(errno.ENOSPC))
    with pytest.raises(InputError, match="not saved"):
        labeller.tell({B: "green"})
    assert short(labeller) == {A: "red"}
    assert (card / "labels.csv").read_bytes() == before
    assert sorted(path.name for path in card.iterdir()) == ["DCIM", "labels.csv"]


def test_a_file_that_cannot_be_read_is_never_overwritten(start, card):
    labeller, path = start(), card / "labels.csv"
    labeller.tell({A: "鹿"})
    text = path.read_text("utf-8-sig").replace(f"{C},", f"{C},狐狸")
    path.write_text(text, "gbk")
    labeller.tell({B: "green"})
    assert path.read_text("gbk") == text and "CSV UTF-8" in labeller.store.problem
    path.write_text(text, "utf-8")
    assert short(labeller) == {A: "鹿", B: "green", C: "狐狸"}


def test_two_programs_share_one_file(start):
    first, second = start(), start()
    first.tell({A: "red"})
    second.tell({B: "green"})
    first.tell({C: "blue"})
    assert short(second) == {A: "red", B: "green", C: "blue"}


def test_deleting_the_file_starts_afresh(start, card):
    start().tell({A: "red"})
    (card / "labels.csv").unlink()
    start().tell({B: "green"})
    assert short(start()) == {B: "green"}


def test_ones_own_table_keeps_its_columns(start, card, tmp_path):
    path = tmp_path / "survey.csv"
    path.write_text("site,image,species,latitude\nnorth,IMG_0000.jpg,red,-33.9\n")
    labeller = start(labels=path)
    labeller.tell({B: "green"})
    first = lines_of(path)[0]
    assert (first["species"], first["site"], first["latitude"]) == ("red", "north", "-33.9")
    assert short(start(labels=path)) == {A: "red", B: "green"}
    path.write_text("just,notes\n1,2\n")
    with pytest.raises(InputError, match="one column 'file'"):
        start(labels=path)


def kept(root, **labels):
    """Open the labels without reading any photo, and give some."""
    photos = Photos(root)
    found = store.Store(photos, None)
    answers = {photos.row(globals()[name]): Answer((label,)) for name, label in labels.items()}
    with found.editing():
        found.commit(answers, Settings(), lambda: [("", "", "")] * len(photos))
    return found, {photos.names[row]: each.labels[0] for row, each in found.answers.items()}


def test_next_month_a_label_stays_with_its_own_photo(tmp_path):
    root = fill_card(tmp_path / "card", range(4))
    kept(root, A="red", B="green", C="blue")
    shutil.move(root / A, tmp_path / "away.jpg")
    shutil.move(make_files(tmp_path, "other.jpg") / "other.jpg", root / B)  # the name is reused
    fill_card(root, range(4, 6))
    found, labels = kept(root, C="blue")
    assert labels == {C: "blue"} and list(found.table.former.values()) == [("green",)]
    assert read_source(DataConfig(), root).classes == ["blue"]
    shutil.move(tmp_path / "away.jpg", root / A)
    assert kept(root)[1] == {A: "red", C: "blue"}


def test_a_read_only_card_keeps_its_labels_elsewhere(tmp_path, monkeypatch):
    root = fill_card(tmp_path / "card", range(3))
    before = kept(root, A="red")[0].path.read_bytes()
    monkeypatch.setattr(store, "elsewhere", lambda: tmp_path / "documents")
    monkeypatch.setattr(Path, "touch", failing(errno.EROFS))
    path = kept(root, B="green")[0].path
    assert path.parent == tmp_path / "documents" and (root / "labels.csv").read_bytes() == before
    assert kept(root)[1] == {A: "red", B: "green"}
    assert len(read_source(DataConfig(), path)) == 2
