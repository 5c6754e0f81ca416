"""One reading of a whole source, which accounts for every file in it.

The folder layout and each list and table are read apart, and then combined. Whatever is left over
is named, and stops the reading if it could change the labels or the split.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache, partial
from pathlib import Path

from paddlecls.config import DataConfig
from paddlecls.console import count
from paddlecls.data.decoding import is_picture_name
from paddlecls.data.imageset import Split, splits_named
from paddlecls.data.readers.combining import USE_FOLDERS, combine, has_training_list
from paddlecls.data.readers.folders import read_folders
from paddlecls.data.readers.lists import holds_class_names, name_classes, read_list
from paddlecls.data.readers.paths import PathResolver
from paddlecls.data.readers.reading import NoLabelsError, NotTextError, Reading
from paddlecls.data.readers.tables import read_table
from paddlecls.data.readers.trees import Tree, stem
from paddlecls.errors import InputError, some

LISTS = (".txt", ".list", ".lst")
TABLES = (".csv", ".tsv", ".xlsx")
_UNREAD_DATA = (".json", ".jsonl", ".xml", ".mat", ".xls", ".ods", ".parquet", ".pkl", ".npy")
_PAPERWORK = re.compile(r"(.*/)?(readme|licen[cs]e|copying|citation|~\$).*|.*\.(md|py|ipynb)", re.I)
_NO_LABELS = re.compile(r"submi(ssion|t)|提交|boxes$", re.I)  # placeholders, or outlines
_SPLIT_FILE = re.compile(r"split|setid|hold.?out|fold(s|\d|$)", re.I)


def read_file(path: Path, options: DataConfig, known: Collection[str]) -> Reading:
    """Read a list or table. One named for training brings those of the other sides with it."""
    resolver = PathResolver(path.parent, options.encoding)
    sides = _sides([f for f in resolver.files if f.lower().endswith(path.suffix.lower())])
    side = sides.get(path.name)
    fellows = [f for f in sides if sides[f] != side] if side == Split.TRAIN and not known else []
    files = {file: sides.get(file) for file in (path.name, *fellows)}
    listed, unread = _read_files(resolver, files, _without_level(options), known, path.name)
    for file, error in unread.items():
        if files[file] != Split.TEST or file == path.name or not isinstance(error, NoLabelsError):
            raise error
    if not any(each.labels for each in listed if path.name in each.files):
        raise InputError(f"{path} has no labels. Put one after each path, headed 'label'.")
    reading = combine(resolver, listed, None, options)
    reading.warnings += [f"Left out {file}: it names none of the pictures." for file in unread]
    if side and {row.part for row in reading.rows} == {side}:  # one side alone is the whole source
        reading.rows = [row._replace(part=Split.TRAIN) for row in reading.rows]
    elif not known and path.suffix.lower() in TABLES:
        names = {row.picture.name for row in reading.rows}
        folders = sorted(filter(os.path.isdir, set(map(os.path.dirname, names))))
        near = (each.path for at in folders for each in os.scandir(at) if each.name[0] != ".")
        rest = sorted(name for name in near if name not in names and is_picture_name(name))
        reading.warnings += _left_out(rest, f"not in {path.name}")
    return reading


def read_tree(tree: Tree, options: DataConfig, known: Collection[str]) -> Reading:
    """Read a folder or archive by its layout and all the lists and tables in it."""
    inner = tree.unwrapped()
    resolver = PathResolver(inner.root, options.encoding, inner)
    others = sorted(set(inner.files).difference(inner.picture_files))
    others = [file for file in others if not _PAPERWORK.fullmatch(file)]
    stems = set(map(stem, inner.picture_files)) if others else set()
    data = _data_files(others, stems)
    files = {file: side for file, side in data.items() if file.lower().endswith(LISTS + TABLES)}
    by_folders = cache(partial(_try_folders, tree, options, known))
    if options.class_level and not by_folders()[0]:
        options = _without_level(options)
    listed, unread = _read_files(resolver, files, options, known)
    for file, error in unread.items():
        # It names pictures but is unclear, which matters unless the labels are certain without it.
        if files[file] is not None and not isinstance(error, NoLabelsError):
            raise error
        if not isinstance(error, NoLabelsError) and not has_training_list(listed):
            _refuse_unless_overruled(error, by_folders()[0], options, known)
    labelled = {row.picture.name for each in listed for row in each.rows if row.label}
    # Training lists that label every picture leave nothing for the folders to say.
    is_settled = has_training_list(listed) and not (options.class_level or options.group)
    is_settled = is_settled and labelled.issuperset(map(tree.name, tree.picture_files))
    layout, failure = (None, None) if is_settled and labelled else by_folders()
    if failure and not labelled:
        causes = (e for f, e in unread.items() if files[f] is not None or f.endswith(TABLES))
        cause = next(causes, others and f"Found no labels that can be read in {some(others)}.")
        raise type(failure)(f"{failure} {cause}" if cause else str(failure))
    if known and labelled and layout and layout.labels.isdisjoint(known):
        layout = None
    reading = combine(resolver, listed, layout, options)

    rest = {file: side for file, side in data.items() if file not in reading.files}
    if not (options.class_level or known):
        _refuse_leftovers(resolver, rest, unread, reading, stems)
    if unused := [file for file in others if file not in reading.files]:
        reading.warnings.append(f"Not used: {some(unused, 5)}.")
    otherwise = "in no list or table" if listed else "in no class folder"
    missed = _passed_over(tree, reading, layout.left_out if layout else {}, otherwise)
    trains = any(row.label and row.part == Split.TRAIN for row in reading.rows)
    if failure and missed and not (trains or known):
        raise InputError(f"{failure} Only held-out pictures have labels, in {reading.form}.")
    reading.warnings += missed
    return reading


def _data_files(files: list[str], stems: set[str]) -> dict[str, Split | None]:
    """Return the files that might label or split the pictures, each with the side it names."""
    data = [f for f in files if f.lower().endswith(LISTS + TABLES + _UNREAD_DATA)]
    data = [file for file in data if not _NO_LABELS.search(stem(file))]
    sides = _sides(data)
    sidecars = {file for file in data if stem(file) in stems} - set(sides)  # boxes or captions
    return {file: sides.get(file) for file in data if file not in sidecars or len(sidecars) == 1}


def _refuse_unless_overruled(
    error: InputError, layout: Reading | None, options: DataConfig, known: Collection[str]
) -> None:
    """Let an unclear file pass only if the user, or a model's classes, chose the folders."""
    if not layout or (isinstance(options.group, str) and not options.group_is_pattern):
        raise error
    if not (options.class_level or layout.labels <= set(known)):
        raise InputError(f"{error} Or {USE_FOLDERS}.")


def _try_folders(
    tree: Tree, options: DataConfig, known: Collection[str]
) -> tuple[Reading | None, InputError | None]:
    try:
        return read_folders(tree, options, known), None
    except InputError as error:
        return None, error


def _without_level(options: DataConfig) -> DataConfig:
    """data.class_level prefers the folders to a table, which needs folders that give classes."""
    return options.model_copy(update={"class_level": None})


def _refuse_leftovers(
    resolver: PathResolver,
    unused: dict[str, Split | None],
    unread: dict[str, InputError],
    reading: Reading,
    stems: set[str],
) -> None:
    """Stop if a file that was not used could change the labels or the split."""
    parts = {row.part for row in reading.rows} if unused else set()
    for file, side in unused.items():
        if reading.files and file in unread and side is not None:
            if side not in {*parts, Split.TEST}:  # competitions list test pictures they withhold
                raise unread[file]
            continue
        may_split = len(parts) < 2 and (side is not None or _SPLIT_FILE.search(stem(file)))
        may_label = not reading.files and (file in unread or file.lower().endswith(_UNREAD_DATA))
        if may_split or (may_label and _seems_labels(resolver, file, stems)):
            way_out = "give the list or table as the source" if reading.files else USE_FOLDERS
            raise InputError(
                f"{resolver.root / file} may give labels or a split, but its form is not known. "
                f"Make it a CSV of file, label and split; or move it away, or {way_out}."
            )


def _passed_over(tree: Tree, reading: Reading, why: dict[str, str], otherwise: str) -> list[str]:
    """Count by reason the pictures that the reading lacks, whatever dropped them."""
    taken, files = {row.picture.name for row in reading.rows}, defaultdict(list)
    for file in tree.picture_files:
        if tree.name(file) not in taken:
            files[why.get(file, otherwise)].append(file)
    return [text for reason in files for text in _left_out(files[reason], reason)]


def _left_out(files: list[str], reason: str) -> list[str]:
    return [f"Left out {count(len(files), 'picture')} {reason}: {some(files)}."] if files else []


def _sides(files: list[str]) -> dict[str, Split]:
    named = splits_named(set(map(stem, files)))
    return {file: named[stem(file)] for file in files if stem(file) in named}


def _seems_labels(resolver: PathResolver, file: str, stems: set[str]) -> bool:
    """Tell whether a file that was not understood seems to hold the pictures' labels."""
    if not file.lower().endswith((*LISTS, *TABLES, ".json", ".jsonl", ".xml")):
        return bool(re.search(r"label|anno|meta|truth", stem(file), re.I))
    text = resolver.read(file)[:100_000].decode(errors="ignore").replace("\0", "")
    words = {*re.split(r"[\"'<>,;/\\\t\r\n]", text), *re.split(r"[\s,;/\\]", text)}
    named = {stem(w) if is_picture_name(w) else w for w in words if not w.isdecimal()}
    return len(named & stems) > 1


def _is_no_list(resolver: PathResolver, file: str, part: Split | None) -> bool:
    """Tell whether a text file holds class names or sides, which would pass for labels."""
    is_split = part is None and bool(_SPLIT_FILE.search(stem(file)))
    return is_split or holds_class_names(resolver, file)


def _read_files(
    resolver: PathResolver,
    files: dict[str, Split | None],
    options: DataConfig,
    known: Collection[str],
    given: str = "",
) -> tuple[list[Reading], dict[str, InputError]]:
    """Return what the files say of labels, sides or groups, and why others cannot be read."""
    lists, tables, unread = [], [], {}
    for file, part in files.items():
        try:
            if file.lower().endswith(TABLES):
                tables.append(read_table(resolver, file, part, options, known))
            elif file == given or not _is_no_list(resolver, file, part):
                lists.append(read_list(resolver, file, part, known, options.multi_label))
            else:
                raise NoLabelsError(f"{resolver.root / file} gives no picture a label.")
        except InputError as error:
            is_prose = part is None and isinstance(error, NotTextError) and file.endswith(LISTS)
            unread[file] = NoLabelsError(str(error)) if is_prose else error
    name_classes(resolver, lists)
    telling = [r for r in lists + tables if r.has_sides or any(w.label or w.group for w in r.rows)]
    return telling, unread
