"""Labels from where pictures lie, or from what they are called."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from paddlecls.config import DataConfig
from paddlecls.console import count, notice
from paddlecls.data.decoding import is_picture_name
from paddlecls.data.imageset import ImageSet, Row, Split, same_spelling, split_named
from paddlecls.data.readers.trees import Tree
from paddlecls.errors import InputError, some

_LABELLED_NAME = re.compile(r"(\D*[^\W\d_])[\s._(-]*\d[\d\s._()-]*\.\w+")
_CAMERA_NAME = re.compile(
    r"_?(img|mg|dsc[a-z]?|pxl|dji|gopr|pict?|image|photo|frame|p|mmexport|screenshot|"
    r"whatsapp image|微信图片|图片|照片)",
    re.IGNORECASE,
)
_UNLABELLED_FOLDER = re.compile(r"(seg_)?(pred|predict|predictions?|unlabell?ed|infer)", re.I)


class NoLabelsError(InputError):
    """Nothing in the pictures' paths gives their classes."""


class _File(NamedTuple):
    path: str
    folders: tuple[str, ...]  # those not yet explained as a wrapper or a side of the split


def read_folders(tree: Tree, options: DataConfig, known: Collection[str] = ()) -> ImageSet:
    """Read class folders or labelled names. `known` classes are never taken for wrappers."""
    files = [_File(f, tuple(f.split("/")[:-1])) for f in tree.files if is_picture_name(f)]
    if not files:
        raise InputError(f"{tree.root} holds no pictures. Put them in a folder for each class.")
    files = _unwrap(files, options, known)
    rows: list[Row] = []
    for part, side in sorted(_sides(tree, files).items()):
        try:
            found = _label(tree, _unwrap(side, options, known), options, known)
        except NoLabelsError:
            if part == Split.TRAIN or not rows:
                raise
            notice(f"Left out the {count(len(side), part.name.lower() + ' picture')}: no labels.")
            continue
        rows += [row._replace(part=part) for row in found]
        known = {*known, *(same_spelling(row.label) for row in found)}
    first = rows[0]
    in_folders = first.label in re.split(r"[/\\]", first.picture.name)
    return ImageSet.of(
        str(tree.root), "class folders" if in_folders else "labels in file names", rows
    )


def _levels(options: DataConfig) -> tuple[int, int | None]:
    group = options.group if isinstance(options.group, int) else None
    return options.class_level or (2 if group == 1 else 1), group


def _unwrap(files: list[_File], options: DataConfig, known: Collection[str]) -> list[_File]:
    """Step through folders that hold everything. A stray picture beside one doesn't stop that."""
    class_level, group_level = _levels(options)
    while len(tops := {file.folders[0] for file in files if file.folders}) == 1:
        depth = max(len(file.folders) for file in files)
        strays = [file for file in files if not file.folders]
        needed = class_level > 1 and depth <= max(class_level, group_level or 0)
        if same_spelling(tops.pop()) in known or needed or (strays and depth < 2):
            break
        files = [_File(file.path, file.folders[1:]) for file in _without_strays(files)]
    return files


def _without_strays(files: list[_File], depth: int = 1) -> list[_File]:
    if strays := [file.path for file in files if len(file.folders) < depth]:
        notice(f"Left out {count(len(strays), 'picture')} in no class folder: {some(strays)}.")
    return [file for file in files if len(file.folders) >= depth]


def _sides(tree: Tree, files: list[_File]) -> dict[Split, list[_File]]:
    """Find a ready-made split, above the classes or inside each of them."""
    for level in (0, 1):
        parts = {n: split_named(n) for n in {f.folders[level] for f in files if f.folders[level:]}}
        found = {part for part in parts.values() if part is not None}
        others = sorted(name for name, part in parts.items() if part is None)
        only_unlabelled = all(_UNLABELLED_FOLDER.fullmatch(name) for name in others)
        has_train = Split.TRAIN in found and level == 0
        if (len(found) > 1 and (has_train or not others)) or (
            has_train and others and only_unlabelled
        ):
            break
        if has_train and others:
            _refuse_train_as_class(tree, files, others)
    else:
        return {Split.TRAIN: files}
    if others:
        notice(f"Left out the folder {some(others)}: it is not a side of the split.")
    sides = defaultdict(list)
    for file in _without_strays(files, level + 1):
        if (part := parts[file.folders[level]]) is not None:
            sides[part].append(_File(file.path, file.folders[:level] + file.folders[level + 1 :]))
    return sides


def _refuse_train_as_class(tree: Tree, files: list[_File], others: list[str]) -> None:
    """A 'train' folder beside 'bus' is a class; one that holds class folders is not."""
    inside = {f.folders[1] for f in files if f.folders[1:] and f.folders[0] not in others}
    beside = {f.folders[0] for f in files if f.folders[1:] and f.folders[0] in others}
    shared = inside & {f.folders[1] for f in files if f.folders[1:] and f.folders[0] in others}
    if len(inside) > 1 and (shared or not beside):
        raise InputError(
            f"In {tree.root}, the training folder holds classes, "
            f"but {some(others)} beside it is not named as a side of a split. "
            "Rename it to 'val' or 'test', or give the training folder."
        )


def _label(
    tree: Tree, files: list[_File], options: DataConfig, known: Collection[str]
) -> list[Row]:
    if not any(file.folders for file in files):
        return _label_by_name(tree, files, known)
    class_level, group_level = _levels(options)
    if options.class_level is None and group_level is None:
        _refuse_crossed_levels(tree, files)
    depth = max(class_level, group_level or 0)
    if all(len(file.folders) < depth for file in files):
        raise InputError(
            f"{tree.root} has no folders at level {depth}. "
            "data.class_level and data.group count folders from 1, the first level that branches."
        )
    return [
        Row(
            tree.picture(file.path),
            file.folders[class_level - 1],
            group=_at(file.folders, group_level),
        )
        for file in _without_strays(files, class_level)
    ]


def _at(folders: tuple[str, ...], level: int | None) -> str:
    return folders[level - 1] if level and level <= len(folders) else ""


def _refuse_crossed_levels(tree: Tree, files: list[_File]) -> None:
    pairs = {file.folders[:2] for file in files if len(file.folders) > 1}
    tops_of = Counter(inner for _, inner in pairs)
    shared = sorted(inner for inner, tops in tops_of.items() if tops > 1)
    if len(tops_of) > 1 and 2 * sum(tops_of[inner] for inner in shared) >= len(pairs):
        tops = some(sorted({top for top, _ in pairs}))
        raise InputError(
            f"In {tree.root} the same names ({some(shared)}) recur under the top folders ({tops}). "
            f"Which level is the class and which the group? If {shared[0]} is a class, add "
            "-o data.class_level=2 -o data.group=1; if it is a group, add -o data.group=2; "
            "if neither, add -o data.class_level=1."
        )


def _label_by_name(tree: Tree, files: list[_File], known: Collection[str]) -> list[Row]:
    folder = (tree.root / files[0].path).parent
    if same_spelling(folder.name) in known:
        return [Row(tree.picture(file.path), folder.name) for file in files]
    found = {file.path: _LABELLED_NAME.fullmatch(file.path.rpartition("/")[2]) for file in files}
    labels = {path: m[1] for path, m in found.items() if m and not _CAMERA_NAME.fullmatch(m[1])}
    classes = set(labels.values())
    is_plausible = classes <= set(known) or 2 <= len(classes) <= len(labels) / 2
    if len(labels) == len(files) and is_plausible:
        return [Row(tree.picture(path), label) for path, label in labels.items()]
    odd = next((path for path in found if path not in labels), files[0].path)
    raise NoLabelsError(
        f"All the pictures are in one folder, {folder}, which makes only one class, and names such "
        f"as '{odd.rpartition('/')[2]}' don't tell two classes apart. "
        "Put them in a folder for each class, name them like cat.1.jpg, "
        "or give a CSV of files and labels."
    )
