"""Labels from where pictures lie, or from what they are called."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache
from os.path import basename, dirname
from typing import NamedTuple

from paddlecls.config import DataConfig
from paddlecls.console import count
from paddlecls.data.imageset import Row, Split, same_spelling, splits_named
from paddlecls.data.readers.reading import UNLABELLED, NoLabelsError, Reading
from paddlecls.data.readers.trees import Tree, stem
from paddlecls.errors import InputError, some

_LABELLED_NAME = re.compile(r"(\D*[^\W\d_])[\s._(-]*\d[\d\s._()-]*\.\w+")
_CAMERA_NAME = re.compile(
    r"_?(img|mg|dsc[a-z]?|pxl|dji|gopr|pict?|image|photo|frame|p|mmexport|screenshot|"
    r"whatsapp image|微信图片|图片|照片)",
    re.IGNORECASE,
)
_TO_PREDICT = re.compile(r"(seg_)?(pred|predict|predictions?|infer)", re.I)
# Names that say what kind of files a folder holds, or which instalment of them.
_CONTAINER = re.compile(
    r"(jpeg|raw|all)?[ _-]?(images?|imgs?|data|dataset)|图片"
    r"|src|docs|assets|examples|results|outputs?|thumb(nail)?s"
    r"|(.*[ _-])?(images|imgs|photos|data|batch|fold|shard|chunk)[ _-]?(part)?[ _-]?\d+",
    re.I,
)
_MASK_FOLDER = re.compile(
    r"(.*[ _-])?(masks?|labels|gt|annotations?|trimaps?|ground[ _-]?truth|segmentation\w*)"
)
_MASK_WORD = re.compile(
    r"[ _.-](mask|seg|segmentation|gt|label)([ _-]?\d+)?(?=\.)|^mask[ _-]", re.I
)
_AS_THEY_ARE = "add -o data.class_level=1 to take the folders as classes"
BY_NAME = "labels in file names"


class _File(NamedTuple):
    path: str
    folders: tuple[str, ...]  # those not yet explained as a wrapper or a side of the split


def read_folders(tree: Tree, options: DataConfig, known: Collection[str] = ()) -> Reading:
    """Read class folders or labelled names. `known` classes are never taken for wrappers."""
    if not tree.picture_files:
        raise NoLabelsError(f"{tree.root} holds no pictures. Put them in a folder for each class.")
    reading = Reading(
        "class folders", [], left_out=dict.fromkeys(_masks(tree, known), "that are masks")
    )
    paths = [file for file in tree.picture_files if file not in reading.left_out]
    files = _unwrap([_File(path, tuple(path.split("/")[:-1])) for path in paths], options, known)
    if options.class_level is None and not known:
        _refuse_twins(tree, paths)
    sides = _sides(tree, files, options, reading)
    tops = [{file.folders[0] for file in side if file.folders} for side in sides.values()]
    classes = {name for names in tops if len(names) > 1 for name in names}  # so no wrappers
    for part, side in sorted(sides.items()):
        side = _unwrap(side, options, {*known, *classes})
        try:
            if any(file.folders for file in side):
                found = _label(tree, _without_copy(side, reading), part, options, known)
                if blank := {dirname(row.picture.name) for row in found if row.label is None}:
                    reading.warnings.append(f"Taken as unlabelled: {some(sorted(blank))}.")
            else:
                found = _label_by_name(tree, side, part, known)
                reading.form = reading.form if reading.labels else BY_NAME
        except NoLabelsError:
            if not reading.labels:
                raise
            found = [Row(tree.picture(file.path), None, part) for file in side]
            reading.warnings.append(
                f"Left out the {count(len(side), part.name.lower() + ' picture')}: no labels."
            )
        reading.rows += found
        known = {*known, *map(same_spelling, reading.labels)}
    return reading


def _masks(tree: Tree, known: Collection[str]) -> list[str]:
    """Return the pictures that outline others. A class may be called 'mask' all the same."""
    by_folder = defaultdict(list)
    for file in tree.picture_files:
        by_folder[file.rpartition("/")[0]].append(file)
    chains = {folder: folder.lower().split("/") for folder in by_folder}
    steps = {(*chain[:at], name) for chain in chains.values() for at, name in enumerate(chain)}
    with_photos = {
        step[:-1]
        for step in steps
        if _CONTAINER.fullmatch(step[-1])
        or step[-1] in ("photos", "pictures")
        or (step[-1] != "train" and splits_named(step[-1:]))
    }
    photo_stems = cache(lambda: {stem(f) for f in tree.picture_files if not f.endswith(".png")})
    masks = []
    for folder, files in by_folder.items():
        chain = chains[folder]
        above = [tuple(chain[:at]) for at, name in enumerate(chain) if _MASK_FOLDER.fullmatch(name)]
        are_twins = (file.endswith(".png") and stem(file) in photo_stems() for file in files)
        may_be_masks = above and basename(folder) not in known
        if may_be_masks and (with_photos.intersection(above) or all(are_twins)):
            masks += files
        elif named := [file for file in files if _MASK_WORD.search(file.rpartition("/")[2])]:
            stems = set(map(stem, files))
            masks += [f for f in named if stem(_MASK_WORD.sub("", basename(f))) in stems]
    return masks if len(masks) < len(tree.picture_files) else []


def _refuse_twins(tree: Tree, paths: list[str]) -> None:
    pngs = {path[:-4] for path in paths if path.endswith(".png")}
    twins = [p for p in paths if pngs and p.rpartition(".")[0] in pngs and not p.endswith(".png")]
    if len(twins) > max(3, 0.4 * len(paths)):
        raise InputError(
            f"In {tree.root}, {some(twins, 1)} each have a PNG of the same name, which may be a "
            f"mask. Move the masks away, or {_AS_THEY_ARE} with all that is in them."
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
        files = [_File(file.path, file.folders[1:]) for file in files if file.folders]
    return files


def _sides(
    tree: Tree, files: list[_File], options: DataConfig, reading: Reading
) -> dict[Split, list[_File]]:
    """Find a ready-made split, above the classes or inside each of them."""
    chains = {file.folders for file in files}
    for level in range(max(map(len, chains))):
        names = {chain[level] for chain in chains if chain[level:]}
        parts = splits_named(names)
        others = sorted(
            n
            for n in names - set(parts)
            if not (_TO_PREDICT.fullmatch(n) or UNLABELLED.fullmatch(n))
        )
        has_train, has_two = Split.TRAIN in parts.values(), len(set(parts.values())) > 1
        if has_train and others and level == 0:
            _refuse_unknown_side(tree, chains, parts, others)
        if has_two and level and others and not options.class_level:
            raise InputError(
                f"In {tree.root}, {some(sorted(parts))} look like a split, but {some(others)} "
                "beside them does not. Rename it to 'train', 'val' or 'test', or move it away."
            )
        if (has_two and ((has_train and level == 0) or not others)) or (
            has_train and level == 0 and len(names) > 1 and not others
        ):
            break
    else:
        return {Split.TRAIN: files}
    sides = defaultdict(list)
    for path, folders in files:
        if folders[level:] and folders[level] in parts:
            sides[parts[folders[level]]].append(_File(path, folders[:level] + folders[level + 1 :]))
        elif folders[level:] and folders[level] not in others:
            reading.rows.append(Row(tree.picture(path), None))
        else:
            reading.left_out[path] = "in no side of the split"
    return sides


def _refuse_unknown_side(
    tree: Tree, chains: set[tuple[str, ...]], parts: dict[str, Split], others: list[str]
) -> None:
    """A 'train' folder beside 'bus' is a class; one that holds class folders is not."""
    inside = {chain[1] for chain in chains if chain[1:] and chain[0] in parts}
    beside = {chain[1] for chain in chains if chain[1:] and chain[0] in others}
    if len(inside) > 1 and (inside & beside or not (beside or len(parts) > 1)):
        raise InputError(
            f"In {tree.root}, the training folder holds classes, "
            f"but {some(others)} beside it is not named as a side of a split. "
            "Rename it to 'val' or 'test', or give the training folder."
        )


def _without_copy(files: list[_File], reading: Reading) -> list[_File]:
    """Leave out a folder that repeats, name for name, the class folders beside it."""
    chains = {file.folders for file in files if file.folders}
    for top in {c[0] for c in chains if c[1:] in chains}:
        outer = {(f.folders, basename(f.path)) for f in files if f.folders[:1] != (top,)}
        inner = {(f.folders[1:], basename(f.path)) for f in files if f.folders[:1] == (top,)}
        if inner <= outer and len({folders for folders, _ in inner}) > 1:
            copies = [file.path for file in files if file.folders[:1] == (top,)]
            reading.left_out |= dict.fromkeys(copies, "in a second copy of the set")
            return [file for file in files if file.folders[:1] != (top,)]
    return files


def _label(
    tree: Tree, files: list[_File], part: Split, options: DataConfig, known: Collection[str]
) -> list[Row]:
    class_level, group_level = _levels(options)
    chains = {file.folders for file in files if file.folders}
    depth = max(class_level, group_level or 0)
    if all(len(chain) < depth for chain in chains):
        raise InputError(
            f"{tree.root} has no folders at level {depth}. "
            "data.class_level and data.group count folders from 1, the first level that branches."
        )
    labels = {chain: _at(chain, class_level) for chain in chains if len(chain) >= class_level}
    if options.class_level is None and group_level is None:
        _refuse_non_classes(tree, set(labels.values()) - set(known), chains)
        _refuse_crossed_levels(tree, chains)
    blank = {c for c, label in labels.items() if UNLABELLED.fullmatch(label) and label not in known}
    return [
        Row(
            tree.picture(path),
            None if folders in blank else labels[folders],
            part,
            _at(folders, group_level),
        )
        for path, folders in files
        if folders in labels
    ]


def _refuse_non_classes(tree: Tree, names: set[str], chains: set[tuple[str, ...]]) -> None:
    """Refuse folders that hold a side, an instalment or the other classes, and are no class."""
    held = Counter(top for top, inner in {c[:2] for c in chains if c[1:]} if inner in names - {top})
    odd = {name for name, part in splits_named(names).items() if part != Split.TRAIN}
    odd |= {name for name in names if _CONTAINER.fullmatch(name) or held[name] > 1}
    if odd:
        raise InputError(
            f"In {tree.root}, {some(sorted(odd))} would make an odd class. Give the folder "
            f"that holds the class folders, or a table of labels; or {_AS_THEY_ARE}."
        )


def _at(folders: tuple[str, ...], level: int | None) -> str:
    return folders[level - 1] if level and level <= len(folders) else ""


def _refuse_crossed_levels(tree: Tree, chains: set[tuple[str, ...]]) -> None:
    pairs = {chain[:2] for chain in chains if len(chain) > 1}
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


def _label_by_name(
    tree: Tree, files: list[_File], part: Split, known: Collection[str]
) -> list[Row]:
    folder = (tree.root / files[0].path).parent
    if same_spelling(folder.name) in known:
        return [Row(tree.picture(file.path), folder.name, part) for file in files]
    found = {file.path: _LABELLED_NAME.fullmatch(file.path.rpartition("/")[2]) for file in files}
    labels = {path: m[1] for path, m in found.items() if m and not _CAMERA_NAME.fullmatch(m[1])}
    classes = set(labels.values())
    is_plausible = classes <= set(known) or 2 <= len(classes) <= len(labels) / 2
    if len(labels) == len(files) and is_plausible and len(set(splits_named(classes).values())) < 2:
        return [Row(tree.picture(path), label, part) for path, label in labels.items()]
    odd = next((path for path in found if path not in labels), files[0].path)
    raise NoLabelsError(
        f"All the pictures are in one folder, {folder}, which makes only one class, and names such "
        f"as '{odd.rpartition('/')[2]}' don't tell two classes apart. "
        "Put them in a folder for each class, name them like cat.1.jpg, "
        "or give a CSV of files and labels."
    )
