"""One SOURCE argument: working out what it is, and handing it to the right reader."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from paddlecls.config import NAMED_SOURCES, SAMPLE_SOURCE, DataConfig
from paddlecls.console import notice
from paddlecls.data.imageset import ImageSet, Split, split_named
from paddlecls.data.memory import IN_MEMORY, read_memory
from paddlecls.data.readers.folders import NoLabelsError, read_folders
from paddlecls.data.readers.lists import read_lists
from paddlecls.data.readers.paths import PathResolver
from paddlecls.data.readers.published import fetch_published, read_published
from paddlecls.data.readers.tables import read_tables
from paddlecls.data.readers.trees import Tree, is_archive, open_tree
from paddlecls.data.sample import sample_folder
from paddlecls.errors import InputError, some

_LISTS = (".txt", ".list", ".lst")
_TABLES = (".csv", ".tsv")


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
    if not isinstance(source, str | os.PathLike):
        images = read_memory(source, labels)
    elif source == SAMPLE_SOURCE:
        notice(
            "This is a sample of drawings, not photos. To train on real ones, add their folder or "
            "zip: python tools/train.py -c configs/animals.yaml animals.zip"
        )
        images = replace(_read_path(sample_folder(), options, known), name=SAMPLE_SOURCE)
    elif source in NAMED_SOURCES and not os.path.exists(source):
        images = _read_path(
            fetch_published(str(source).replace("_", "-"), may_download), options, known
        )
    else:
        images = _read_path(Path(os.path.abspath(os.path.expanduser(source))), options, known)
    return _with_groups(images, options)


def _read_path(path: Path, options: DataConfig, known: Collection[str]) -> ImageSet:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a folder, archive, list or CSV of pictures.")
    if path.is_dir() or is_archive(path):
        return _read_tree(open_tree(path, options.encoding), options, known)
    if suffix not in _LISTS + _TABLES:
        advice = "Save it as CSV UTF-8" if suffix.startswith((".xls", ".ods")) else "Give a folder"
        raise InputError(f"{path} is not a folder, zip, tar, list (.txt) or CSV. {advice} instead.")
    resolver = PathResolver(path.parent, options.encoding)
    files = {path.name: Split.TRAIN}
    if split_named(path.stem) == Split.TRAIN and not known:  # its fellows make the split
        files |= {
            f: part for f, part in _by_side(resolver, (suffix,)).items() if part != Split.TRAIN
        }
    images = (
        read_lists(resolver, files) if suffix in _LISTS else read_tables(resolver, files, options)
    )
    return replace(images, name=str(path))


def _read_tree(tree: Tree, options: DataConfig, known: Collection[str]) -> ImageSet:
    inner = tree.unwrapped()
    if published := read_published(inner):
        return published
    if len(inner.files) == 1 and is_archive(inner.root / inner.files[0]):
        return _read_path(inner.root / inner.files[0], options, known)
    resolver = PathResolver(inner.root, options.encoding, inner)
    if lists := _by_side(resolver, _LISTS):
        return read_lists(resolver, lists)
    tables = _by_side(resolver, _TABLES)
    if Split.TRAIN in tables.values():
        return read_tables(resolver, tables, options)
    others = [file for file in resolver.top_files if file.lower().endswith(_TABLES)]
    try:
        by_folder = read_folders(tree, options, known)
    except NoLabelsError as error:
        if len(others) == 1:
            return read_tables(resolver, {others[0]: Split.TRAIN}, options)
        if others:
            raise InputError(
                f"{inner.root} holds the tables {some(others)}. Give one as the source."
            ) from error
        raise
    for file in others:
        _refuse_disagreement(resolver, file, by_folder, options)
    return by_folder


def _by_side(resolver: PathResolver, suffixes: tuple[str, ...]) -> dict[str, Split]:
    """Return the files named for a side of a split, such as train_list.txt and val_list.txt."""
    sides: dict[Split, str] = {}
    for file in resolver.top_files:
        if (
            Path(file).suffix.lower() in suffixes
            and (part := split_named(Path(file).stem)) is not None
        ):
            if part in sides:
                raise InputError(
                    f"In {resolver.root}, both {sides[part]} and {file} list the "
                    f"{part.name.lower()} pictures. Move one of them away."
                )
            sides[part] = file
    return {file: part for part, file in sorted(sides.items())}


def _refuse_disagreement(
    resolver: PathResolver, file: str, by_folder: ImageSet, options: DataConfig
) -> None:
    """Folders such as images_1 and images_2 are no classes when a table beside them has others."""
    if options.class_level:
        return
    try:
        by_table = read_tables(resolver, {file: Split.TRAIN}, options)
    except InputError:
        return
    folder_of = dict(zip(by_folder.names, by_folder.labels, strict=True))
    pairs = {
        (folder_of.get(n), label) for n, label in zip(by_table.names, by_table.labels, strict=True)
    }
    if len(pairs) > len(by_table.classes) and not set(by_table.classes) & set(by_folder.classes):
        raise InputError(
            f"In {resolver.root}, the folders ({some(by_folder.classes)}) and {file} "
            f"({some(by_table.classes)}) give different classes. Give the table as the source, "
            "or add -o data.class_level=1 to use the folders."
        )


def _with_groups(images: ImageSet, options: DataConfig) -> ImageSet:
    if options.group_is_pattern:
        pattern = re.compile(str(options.group))
        root = images.name if os.path.isdir(images.name) else os.path.dirname(images.name)
        paths = (name.removeprefix(root + os.sep).replace("\\", "/") for name in images.names)
        names = [found[1] or "" if (found := pattern.search(path)) else "" for path in paths]
        numbers = np.unique(["", *names], return_inverse=True)[1][1:] - 1
        images = replace(images, groups=numbers)
    if options.group is not None and images.groups.max() < 0:
        raise InputError(
            f"data.group is '{options.group}', "
            f"which gives no picture of {images.name} a group. "
            "Use a CSV's column, a folder level (1, 2, …), "
            r"or a pattern with brackets such as '(cam\d+)'."
        )
    return images
