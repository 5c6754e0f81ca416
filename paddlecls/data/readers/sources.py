"""The SOURCE arguments: working out what each is, and joining them into one set."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from paddlecls.config import NAMED_SOURCES, SAMPLE_SOURCE, DataConfig
from paddlecls.console import notice, warn
from paddlecls.data.decoding import is_picture_name
from paddlecls.data.imageset import ImageSet, Row, Split, names_in, same_spelling, splits_named
from paddlecls.data.memory import IN_MEMORY, read_memory
from paddlecls.data.readers.accounting import LISTS, TABLES, read_file, read_tree
from paddlecls.data.readers.published import fetch_published, read_published
from paddlecls.data.readers.reading import NoLabelsError, Reading, refuse_two_spellings, settle_task
from paddlecls.data.readers.trees import RUN_MARK, is_archive, open_tree
from paddlecls.data.sample import sample_folder
from paddlecls.errors import InputError, some


def read_source(
    options: DataConfig,
    given: Any = None,
    labels: Any = None,
    known: Collection[str] = (),
    may_download: bool = True,
) -> ImageSet:
    """Read what is `given`, or else `options.source`. `known` are a model's classes."""
    source = options.source if given is None else given
    if source is None or (isinstance(source, str) and source == IN_MEMORY):
        raise InputError(
            "No pictures were given. Name a folder, archive, list or CSV as the SOURCE."
        )
    if isinstance(source, str | os.PathLike):
        images = _read_sources([source], options, known, may_download)
    elif (
        labels is None
        and isinstance(source, tuple | list)
        and source
        and all(map(_is_source, source))
    ):
        images = _read_sources(source, options, known, may_download)
    else:
        images = read_memory(source, labels, several=options.multi_label, known=known)
        if options.group_is_pattern:
            groups = [_group(options, name) for name in images.names]
            images = replace(
                images, groups=np.unique(["", *groups], return_inverse=True)[1][1:] - 1
            )
    if options.group is not None and images.groups.max() < 0:
        raise InputError(
            f"data.group is '{options.group}', which gives no picture of {images.name} a group. "
            r"Use a CSV's column, a folder level (1, 2, …), or a pattern such as '(cam\d+)'."
        )
    return images


def _is_source(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) and not is_picture_name(os.fspath(item))


def _read_sources(
    sources: Collection[Any], options: DataConfig, known: Collection[str], may_download: bool
) -> ImageSet:
    paths = {str(source): _locate(source, may_download) for source in sources}
    readings, failures = {}, {}
    for path in paths.values():
        try:
            readings[path] = _read_path(path, options, known)
        except NoLabelsError as error:
            failures[path] = error
    classes = {*known, *(label for each in readings.values() for label in each.labels)}
    for path, failure in failures.items():  # a lone class folder is known by the other sources
        if not readings:
            raise failure
        readings[path] = _read_path(path, options, classes)
    for path, reading in readings.items():
        if options.group_is_pattern:
            root = str(path if path.is_dir() or is_archive(path) else path.parent) + os.sep
            reading.rows = [
                row._replace(group=_group(options, row.picture.name.removeprefix(root)))
                for row in reading.rows
            ]
        for text in reading.warnings:
            warn(text)
    name = " + ".join(s if s == SAMPLE_SOURCE else str(path) for s, path in paths.items())
    reading = _join(name, readings) if len(readings) > 1 else reading
    return ImageSet.of(
        name, reading.form, settle_task(reading.rows, options.multi_label, name), reading.order
    )


def _locate(source: Any, may_download: bool) -> Path:
    if source == SAMPLE_SOURCE:
        notice(
            "This is a sample of drawings, not photos. To train on real ones, add their folder or "
            "zip to the command, as in: paddlecls train -c animals animals.zip"
        )
        return sample_folder()
    if source in NAMED_SOURCES and not os.path.exists(source):
        return fetch_published(str(source).replace("_", "-"), may_download)
    return Path(os.path.abspath(os.path.expanduser(source)))


def _read_path(path: Path, options: DataConfig, known: Collection[str]) -> Reading:
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a folder, archive, list or CSV of pictures.")
    if not path.is_dir() and not is_archive(path):
        if path.suffix.lower() in LISTS + TABLES:
            return read_file(path, options, known)
        is_sheet = path.suffix.lower().startswith((".xls", ".ods"))
        advice = "Save it as .xlsx or CSV UTF-8" if is_sheet else "Give a folder"
        raise InputError(f"{path} is not a folder, zip, tar, list or table. {advice} instead.")
    tree = open_tree(path, options.encoding)
    if (path / RUN_MARK).exists():  # its lists are the source, not its plots and predictions
        tree = replace(tree, files=[f for f in tree.files if f.endswith((".txt", "readme.json"))])
    inner = tree.unwrapped()
    if images := read_published(inner):
        triples = zip(images.pictures, images.labels.tolist(), images.splits.tolist(), strict=True)
        rows = [Row(picture, images.classes[label], part) for picture, label, part in triples]
        return Reading(images.form, rows, order=images.classes)
    if len(inner.files) == 1 and is_archive(inner.root / inner.files[0]):
        return _read_path(inner.root / inner.files[0], options, known)
    return read_tree(tree, options, known)


def _join(name: str, readings: dict[Path, Reading]) -> Reading:
    """Match classes and groups by name. A picture that any source holds out stays held out."""
    labels = [reading.labels for reading in readings.values()]
    refuse_two_spellings(name, set().union(*labels))
    if len({all(map(str.isdecimal, each)) for each in labels if each}) > 1:
        raise InputError(
            f"Of {some(readings)}, some number their classes and some name them. "
            "Name them in all, so that they can be matched."
        )
    has_sets = any(len(names_in(row.label)) > 1 for r in readings.values() for row in r.rows)
    if has_sets and (partial := set().union(*labels) - set.intersection(*labels)):
        warn(f"Not every source has {some(sorted(partial))}. Those without are taken to show none.")
    sides = splits_named({path.stem for path in readings})
    real_folder = cache(os.path.realpath)
    rows: dict[tuple[str, str], Row] = {}
    for path, reading in readings.items():
        side = sides.get(path.stem, Split.TRAIN) if len(sides) > 1 else Split.TRAIN
        for row in reading.rows:
            folder, file = os.path.split(os.path.normcase(row.picture.name))
            old = rows.setdefault(key := (real_folder(folder), file), row)
            if (
                old.label
                and row.label
                and same_spelling(str(old.label)) != same_spelling(str(row.label))
            ):
                raise InputError(
                    f"{row.picture.name} is '{row.label}' in {path}, but '{old.label}' in an "
                    "earlier source. Correct one of them."
                )
            part = max(old.part, row.part or side)
            rows[key] = Row(old.picture, old.label or row.label, part, old.group or row.group)
    form = " + ".join(dict.fromkeys(reading.form for reading in readings.values()))
    return Reading(form, list(rows.values()), order=[c for r in readings.values() for c in r.order])


def _group(options: DataConfig, path: str) -> str:
    found = re.search(str(options.group), path.replace("\\", "/"))
    return (found and found[1]) or ""
