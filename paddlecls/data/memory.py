"""Pictures handed over from Python: paths, PIL pictures, arrays, or a paddle.io.Dataset."""

import os
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from paddlecls.data.decoding import Content, Picture, is_picture_name
from paddlecls.data.imageset import ImageSet, Row
from paddlecls.data.readers.trees import is_archive, open_tree, walk
from paddlecls.errors import InputError

IN_MEMORY = "pictures from Python"


def as_picture(item: Any, position: int) -> Picture:
    """Wrap a path, a file's bytes, a PIL picture, an array or a tensor."""
    if isinstance(item, Picture):
        return item
    if isinstance(item, str | os.PathLike):
        return Picture(os.fspath(item))
    content = _content(item)
    return Picture(getattr(item, "filename", "") or f"<picture {position}>", lambda: content)


def find_pictures(items: Any, encoding: str | None = None) -> Iterator[Picture]:
    """Yield one picture or many, lazily, opening up folders and archives."""
    is_array = hasattr(items, "ndim")
    if isinstance(items, str | bytes | os.PathLike | Image.Image) or (is_array and _is_one(items)):
        items = [items]
    for position, item in enumerate(items):
        path = Path(item) if isinstance(item, str | os.PathLike) else None
        found: Iterable[Picture]
        if path and path.is_dir():
            found = (Picture(str(path / file)) for file in walk(path) if is_picture_name(file))
        elif path and is_archive(path):
            tree = open_tree(path, encoding)
            found = (tree.picture(file) for file in tree.files if is_picture_name(file))
        else:
            found = [as_picture(item, position)]
        picture = None
        for picture in found:
            yield picture
        if picture is None:
            raise no_pictures(path)


def no_pictures(place: Path | None) -> InputError:
    """Return the refusal of a folder or archive in which there is nothing to classify."""
    return InputError(f"{place} holds no pictures. Give picture files, or a folder of them.")


def read_memory(source: Any, labels: Any = None) -> ImageSet:
    """Read pictures with their `labels`, or a Dataset or other sequence of (picture, label)."""
    if isinstance(getattr(source, "images", None), ImageSet):  # our own ImageListDataset
        return source.images
    if (
        labels is None
        and isinstance(source, tuple)
        and len(source) == 2
        and not _is_pair(source[1])
    ):
        source, labels = source
    if labels is not None:
        source, labels = list(source), list(labels)
        if len(source) != len(labels):
            raise InputError(f"There are {len(source)} pictures but {len(labels)} labels.")
        pictures = [as_picture(item, at) for at, item in enumerate(source)]
        return _labelled(pictures, labels, [])
    items = list(source) if hasattr(source, "__iter__") else source
    lock = threading.Lock()  # a user's Dataset need not be safe on threads

    def fetch(at: int) -> Content:
        with lock:
            return as_picture(items[at][0], at).read()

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
    return _labelled(pictures, labels, [str(name) for name in getattr(source, "classes", [])])


def _labelled(pictures: list[Picture], labels: list[Any], names: list[str]) -> ImageSet:
    rows = []
    for picture, given in zip(pictures, labels, strict=True):
        value = np.asarray(given)
        if value.size != 1:
            raise InputError(f"{picture.name} has the label {given}. Give one name or number each.")
        label = value.item()
        label = int(label) if isinstance(label, float) and label.is_integer() else label
        rows.append(Row(picture, names[label] if names and isinstance(label, int) else str(label)))
    return ImageSet.of(IN_MEMORY, "given with their labels", rows, names)


def _content(item: Any) -> Content:
    if isinstance(item, Image.Image):
        item.load()  # here, as one picture given twice would otherwise load on two threads
    return item if isinstance(item, bytes | Image.Image) else np.asarray(item)


def _is_one(array: Any) -> bool:
    shape = tuple(array.shape)
    is_colour = len(shape) == 3 and (shape[2] in (1, 3, 4) or shape[0] in (1, 3))
    return is_colour or (len(shape) == 2)


def _is_pair(item: Any) -> bool:
    if not isinstance(item, tuple | list) or len(item) != 2:
        return False
    first = item[0]
    is_path = isinstance(first, str | os.PathLike) and is_picture_name(os.fspath(first))
    return is_path or isinstance(first, bytes | Image.Image) or getattr(first, "ndim", 0) > 0
