"""Pictures handed over from Python: paths, open files, PIL pictures, arrays, or a Dataset."""

import os
import threading
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from paddlecls.data.decoding import Content, Picture, channels_last, is_picture_name
from paddlecls.data.imageset import ImageSet, LabelSet, Row
from paddlecls.data.readers.reading import settle_task
from paddlecls.data.readers.trees import is_archive, open_tree, walk
from paddlecls.errors import InputError

IN_MEMORY = "pictures from Python"


def as_picture(item: Any, position: int, bgr: bool = False) -> Picture:
    """Wrap a path, a file's bytes, an open file, a PIL picture, an array or a tensor."""
    if isinstance(item, Picture):
        return item
    if isinstance(item, str | os.PathLike):
        return Picture(os.fspath(item))
    name = getattr(item, "filename", None) or getattr(item, "name", None)
    name = name if isinstance(name, str) and not hasattr(item, "ndim") else f"<picture {position}>"
    content = _content(item, name, bgr)
    return Picture(name, lambda: content)


def as_pictures(items: Any, bgr: bool = False) -> list[Picture]:
    """Wrap each of many."""
    return [as_picture(item, at, bgr) for at, item in enumerate(_held_still(as_items(items)))]


def _held_still(items: Any) -> Iterator[Any]:
    """An iterator may refill one frame again and again, as a camera's or a TIFF's does."""
    for item in items:
        may_change = not isinstance(items, list | tuple | np.ndarray)
        yield _copied(item) if may_change else item


def _copied(item: Any) -> Any:
    if isinstance(item, tuple):  # a picture with its label
        return tuple(map(_copied, item))
    if isinstance(item, Image.Image):
        duplicate: Any = item.copy()
        duplicate.filename = getattr(item, "filename", "")
        return duplicate
    return item.copy() if isinstance(item, np.ndarray) else item


def as_items(pictures: Any) -> Any:
    """Return a table's one column as a plain sequence, and anything else as it is."""
    is_table = hasattr(pictures, "columns")
    if is_table or (isinstance(pictures, np.ndarray) and pictures.dtype.kind in "OU"):
        cells = np.asarray(pictures)
        if cells.ndim > 1 and cells.shape[1] != 1:
            raise InputError("Give the one column that holds the pictures, as table['file'].")
        return cells.ravel().tolist()
    return pictures


def find_pictures(items: Any, encoding: str | None = None, bgr: bool = False) -> Iterator[Picture]:
    """Yield one picture or many, lazily, opening up folders and archives."""
    items = as_items(items)
    for position, item in enumerate([items] if _is_one(items) else _held_still(items)):
        path = Path(item) if isinstance(item, str | os.PathLike) else None
        found: Iterable[Picture]
        if path and path.is_dir():
            found = (Picture(str(path / file)) for file in walk(path) if is_picture_name(file))
        elif path and is_archive(path):
            tree = open_tree(path, encoding)
            found = (tree.picture(file) for file in tree.files if is_picture_name(file))
        else:
            found = [as_picture(item, position, bgr)]
        picture = None
        for picture in found:
            yield picture
        if picture is None:
            raise no_pictures(path)


def no_pictures(place: Path | None) -> InputError:
    """Return the refusal of a folder or archive in which there is nothing to classify."""
    return InputError(f"{place} holds no pictures. Give picture files, or a folder of them.")


def read_memory(
    source: Any,
    labels: Any = None,
    *,
    bgr: bool = False,
    groups: Any = None,
    several: bool | None = None,
    known: Collection[str] = (),
    minus_one_is_a_class: bool = False,
) -> ImageSet:
    """Read pictures with their `labels`, or a Dataset or other sequence of (picture, label).

    `several` is `data.multi_label`, and `known` are a model's classes.
    """
    if isinstance(source, ImageSet):
        return source
    if isinstance(getattr(source, "images", None), ImageSet):  # our own ImageListDataset
        return source.images
    if labels is None and isinstance(source, tuple) and len(source) == 2:
        source, labels = (source, None) if _is_pair(source[1]) else source
    names = [str(name) for name in getattr(source, "classes", [])]
    if labels is None:
        pictures, labels = _from_pairs(source, bgr)
    else:
        pictures = as_pictures(source, bgr)
    columns = list(getattr(labels, "columns", known))
    given = _each(labels, pictures, "labels")
    groups = [None] * len(pictures) if groups is None else _each(groups, pictures, "groups")

    is_table = getattr(labels, "ndim", 0) == 2 and labels.shape[1] > 1
    if matrix := _ticks(given, is_table):
        columns = columns if len(columns) == matrix else list(range(matrix))
        given = [_ticked(row, columns) for row in given]
    found = {name for each in given for name in (each if isinstance(each, list) else [each])}
    found = set(columns) if matrix else found - {None}
    # -1 is the usual mark of a picture without a label, except in the pair -1 and 1.
    if -1 in found and not minus_one_is_a_class and (names or found != {-1, 1}):
        given = [None if each in (-1, [-1]) else each for each in given]
        found.remove(-1)
    text = {label: _label_text(label, names) for label in found}
    rows = [
        Row(
            picture,
            LabelSet(map(text.__getitem__, label)) if isinstance(label, list) else text.get(label),
            group="" if group is None else str(group),
        )
        for picture, label, group in zip(pictures, given, groups, strict=True)
    ]
    if several is None and any(isinstance(each, list) and each[1:] for each in given):
        several = True  # in Python, a list is never a slip
    kind = np.array(list(found)).dtype.kind if found else "U"
    order = names or ([text[label] for label in sorted(found)] if kind in "biuf" else [])
    label_type = {"b": "bool", "i": "int", "u": "int", "f": "float"}.get(kind, "str")
    rows = settle_task(rows, several, IN_MEMORY)
    images = ImageSet.of(IN_MEMORY, "given with their labels", rows, order)
    return replace(images, label_type="str" if names else label_type)


def _ticks(given: list[Any], is_table: bool) -> int:
    """Return the width of labels that are a 0/1 matrix, and 0 for any others."""
    rows = [row for row in given if row is not None]
    if not rows or len({len(row) if isinstance(row, list) else 0 for row in rows}) > 1:
        return 0
    if not isinstance(rows[0], list) or not rows[0]:
        return 0
    values = {value for row in rows for value in row if not is_missing(value)}
    if values <= {0, 1} or values == {-1, 1}:
        return len(rows[0])
    if (is_table and not all(isinstance(v, str) for v in values)) or any(
        isinstance(value, float) and not value.is_integer() for value in values
    ):
        raise InputError(
            "A matrix of labels should hold only 0 and 1, in a column for each class. "
            "Drop its other columns, or round its values."
        )
    return 0


def _ticked(row: list[Any] | None, columns: list[Any]) -> list[Any] | None:
    if row is None or any(map(is_missing, row)):
        return None
    return [column for column, tick in zip(columns, row, strict=True) if tick == 1]


def _from_pairs(source: Any, bgr: bool) -> tuple[list[Picture], list[Any]]:
    items = list(_held_still(source)) if hasattr(source, "__iter__") else source
    lock = threading.Lock()  # a user's Dataset need not be safe on threads

    def fetch(at: int) -> Content:
        with lock:
            return as_picture(_copied(items[at][0]), at, bgr).read()

    pictures, labels = [], []
    for at in range(len(items)):
        if not _is_pair(item := items[at]):
            raise InputError(
                f"Item {at} is not a (picture, label) pair. Pass labels= beside pictures."
            )
        is_path = isinstance(item[0], str | os.PathLike)
        pictures.append(
            as_picture(item[0], at) if is_path else Picture(f"<picture {at}>", partial(fetch, at))
        )
        labels.append(item[1])
    return pictures, labels


def _each(given: Any, pictures: list[Picture], what: str) -> list[Any]:
    """Return a plain value or a list of them for each picture; None for what means 'missing'."""
    rows = given.to_numpy() if hasattr(given, "iloc") else given
    rows = rows.toarray() if hasattr(rows, "toarray") else rows
    values = [list(each) if isinstance(each, set | frozenset) else each for each in rows]
    if len(values) != len(pictures):
        raise InputError(f"There are {len(pictures)} pictures but {len(values)} {what}.")
    if any(isinstance(each, dict) for each in values):
        raise InputError(f"The {what} are dicts. Give a name, a number or a list for each picture.")
    arrays = map(np.asarray, values)
    plain = (each.item() if each.size == 1 else each.ravel().tolist() for each in arrays)
    return [None if is_missing(each) else each for each in plain]


def is_missing(label: Any) -> bool:
    """Tell whether a label is None, blank, NaN or one of pandas's missing values."""
    if isinstance(label, str):
        return not label.strip()
    return label is None or str(label) in ("nan", "<NA>", "NaT")


def class_name(label: Any) -> str:
    """Return a label as text. 3 and 3.0 are one class."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _label_text(label: Any, names: list[str]) -> str:
    if not names or isinstance(label, str):
        return class_name(label)
    if label not in range(len(names)):
        raise InputError(f"The label {label} is not one of the Dataset's {len(names)} classes.")
    return names[int(label)]


def _content(item: Any, name: str, bgr: bool) -> Content:
    if isinstance(item, Image.Image):
        item.load()  # here, as one picture given twice would otherwise load on two threads
        return item
    if hasattr(item, "read"):
        if hasattr(item, "encoding"):
            raise InputError(f"{name} is open as text. Open it with mode 'rb'.")
        if getattr(item, "seekable", bool)():  # so that it can be given a second time
            item.seek(0)
        return bytes(item.read())
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    array = channels_last(np.asarray(item))
    if bgr and array.ndim == 3 and array.shape[2] in (3, 4):
        return array[:, :, [2, 1, 0, 3][: array.shape[2]]]
    return array


def _is_one(given: Any) -> bool:
    if isinstance(given, str | bytes | bytearray | os.PathLike | Image.Image | Picture):
        return True
    shape = tuple(getattr(given, "shape", ()))
    if len(shape) == 3 and shape[0] == 3 and shape[2] > 4:
        raise InputError(
            f"An array of shape {shape} could be one colour picture or three grey ones. "
            "Pass [array] for one, or list(array) for three."
        )
    return hasattr(given, "read") or len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))


def _is_pair(item: Any) -> bool:
    if not isinstance(item, tuple | list) or len(item) != 2:
        return False
    first = item[0]
    is_path = isinstance(first, str | os.PathLike) and is_picture_name(os.fspath(first))
    is_content = isinstance(first, bytes | Image.Image) or hasattr(first, "read")
    return is_path or is_content or getattr(first, "ndim", 0) > 0
