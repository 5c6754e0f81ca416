"""List files: the tutorial's `path<TAB>label`, and PaddleClas's and PaddleX's `path label`."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from paddlecls.data.decoding import is_picture_name
from paddlecls.data.imageset import (
    ImageSet,
    LabelSet,
    Row,
    Split,
    check_class_count,
    renamed,
    same_spelling,
)
from paddlecls.data.readers.paths import Entry, PathResolver
from paddlecls.data.readers.reading import NoLabelsError, Reading, labels_in, whole_number
from paddlecls.errors import InputError
from paddlecls.files import write_json, write_text

_LABEL_FILE = re.compile(
    r"(.*[_-])?(labels?|class(es)?|synsets)([_-]?(list|names|map))?\.txt", re.I
)
_LINE = re.compile(
    r"(.+\.\w{3,4}[\"']?)[\s,;]+(\S.*)|([^\t]+(?=\t)|.+?(?=[\s,;]+[^\s,;]+$))[\s,;]+(.+)"
)
_NUMBERED = re.compile(r"\d+([\s,;]+[\d.]+)*")
_BOXED = re.compile(r"([^\W\d].*?)([\s,;]+[\d.]+){4}")  # a name, then the corners of a box


def read_lists(resolver: PathResolver, lists: Mapping[str, Split]) -> ImageSet:
    """Read list files line for line, with the class names that lie beside them."""
    readings = [read_list(resolver, file, part, (), None) for file, part in lists.items()]
    name_classes(resolver, readings)
    rows = [row for reading in readings for row in reading.rows]
    return ImageSet.of(str(resolver.root), "lists " + ", ".join(lists), rows, readings[0].order)


def read_list(
    resolver: PathResolver,
    file: str,
    part: Split | None,
    known: Collection[str],
    several: bool | None,
) -> Reading:
    """Read the lines `path label`, or bare paths, leaving the labels as they are written."""
    path, lines = resolver.root / file, _lines(resolver, file)
    sample = list(lines.values())[:50]
    unsplit = [line for line in sample if not _names_a_picture(resolver, line, file)]
    bare = sum(bool(resolver.find(_unquoted(line), file)) for line in unsplit)
    if not bare and unsplit == sample:
        raise NoLabelsError(
            f"{path}, line {min(lines, default=1)}: '{''.join(sample[:1])[:80]}' should be the "
            f"path of a picture under {resolver.root} and then its label."
        )
    if 2 * bare > len(sample):
        entries = [Entry(number, _unquoted(line), [], part) for number, line in lines.items()]
        return resolver.reading(file, entries, known)
    pairs = {number: _split_line(line) for number, line in lines.items()}
    cells = Counter(cell for _, cell in pairs.values())
    labels = labels_in(cells, known, several, path)
    if all(isinstance(each, LabelSet) for each in labels.values()):  # PaddleClas's 0,1,0
        entries = [Entry(n, written, labels[cell], part) for n, (written, cell) in pairs.items()]
        return resolver.reading(file, entries, known)
    numbered = sum(n for cell, n in cells.items() if _NUMBERED.fullmatch(cell)) > len(pairs) / 2
    names_file, names = _class_names(resolver, file)
    named = {*names, *names.values()}
    entries = []
    for number, (written, cell) in pairs.items():
        found: Collection[str] = [cell] if cell in named else labels[cell]
        if (
            not cell
            or "\t" in cell
            or "  " in cell
            or (numbered and found and not cell.isdecimal())
        ):
            raise InputError(
                f"{path}, line {number}: '{lines[number][:80]}' should be a picture's path and "
                f"then its label{', one whole number' * numbered}."
            )
        found = [str(int(cell[:18]))] if numbered and found and cell not in named else found
        if names and len(found) == 1 and not named.issuperset(found):
            raise InputError(
                f"{path}, line {number}: the label {cell} is not in {names_file}. Add it there."
            )
        entries.append(Entry(number, written, found, part))
    reading = resolver.reading(file, entries, known)
    if not numbered and re.search(r"([\s,;]+[\d.]+){4}$", sample[0]):
        reading.warnings.append(f"Not used: the numbers after each label in {path}.")
    return reading


def name_classes(resolver: PathResolver, lists: list[Reading]) -> None:
    """Replace the lists' numbers by the names in the label file beside each."""
    used = {label for reading in lists for label in reading.labels}
    for reading in (each for each in lists if each.labels):
        file, names = _class_names(resolver, reading.form)
        if not names:
            continue
        are_names = used <= set(names.values())
        is_unclear = are_names and used <= set(names) and any(names[n] != n for n in used)
        if is_unclear and _lines(resolver, file).get(1) == names.get("0"):
            raise InputError(
                f"The labels in {resolver.root / reading.form} could be the names in {file}, or "
                f"its line numbers from 0. Write each line of {file} as a label and then its name."
            )
        if not are_names or is_unclear:
            reading.rows = [
                Row(row.picture, renamed(row.label, names), row.part) for row in reading.rows
            ]
        reading.order = list(names.values())
        reading.detail = f"names from {file}"
        reading.files.add(file)


def holds_class_names(resolver: PathResolver, file: str) -> bool:
    """Tell a file of class names from a list of pictures, which may be called labels.txt too."""
    if not _LABEL_FILE.fullmatch(file.rpartition("/")[2]):
        return False
    lines = list(_lines(resolver, file).values())
    if not lines or is_picture_name(written := _split_line(lines[0])[0]):
        return False
    # '0 cat' could be either; only in a list do the labels recur.
    is_numbering = written.isdecimal() and len(lines) == len({s.split(None, 1)[-1] for s in lines})
    return is_numbering or not _names_a_picture(resolver, lines[0], file)


def listed_classes(resolver: PathResolver, images: ImageSet) -> list[str]:
    """Return every class that the lists could name, at the place of its number."""
    names = _class_names(resolver, "")[1] or {name: name for name in images.classes}
    if not all(label.isdecimal() for label in names):
        return images.classes
    check_class_count(images.name, size := max(map(int, names)) + 1)
    return [same_spelling(names.get(str(label), str(label))) for label in range(size)]


def write_lists(images: ImageSet, folder: Path, seed: int) -> None:
    """Write train.txt, eval.txt and readme.json (and test.txt, given three sides)."""
    held_out = Split.VALIDATION if len(images.where(Split.VALIDATION)) else Split.TEST
    lists = {"train.txt": Split.TRAIN, "eval.txt": held_out}
    if images.last_split() > held_out:
        lists["test.txt"] = Split.TEST
    for file, part in lists.items():
        order = np.random.default_rng(seed).permutation(images.where(part))
        lines = (f"{images.pictures[at].name}\t{_written(images.truth[at])}\n" for at in order)
        write_text(folder / file, "".join(lines))
    sizes = zip(images.classes, images.counts(Split.TRAIN), images.counts(held_out), strict=True)
    details = [
        {
            "class_name": name,
            "class_label": label,
            "class_trainer_images": int(trained),
            "class_eval_images": int(evaluated),
        }
        for label, (name, trained, evaluated) in enumerate(sizes)
    ]
    summary = {"all_class_name": images.name, "all_class_images": len(images)}
    write_json(folder / "readme.json", {**summary, "class_detail": details})


def _written(truth: np.ndarray) -> str:
    return ",".join(map(str, np.atleast_1d(truth).astype(int).tolist()))


def _lines(resolver: PathResolver, file: str) -> dict[int, str]:
    lines = enumerate(map(str.strip, re.split(r"\r\r?\n|\r|\n", resolver.text(file))), 1)
    return {number: line for number, line in lines if line and line[:2].strip() != "#"}


def _split_line(line: str) -> tuple[str, str]:
    """Return a line's path and its label, which is empty where it has none."""
    found = _LINE.fullmatch(line)
    if not found or (not found[1] and is_picture_name(line)):
        return line, ""
    path, label = found.group(1, 2) if found[1] else found.group(3, 4)
    return _unquoted(path), whole_number(
        _unquoted(boxed[1] if (boxed := _BOXED.fullmatch(label)) else label)
    )


def _names_a_picture(resolver: PathResolver, line: str, file: str) -> bool:
    written, label = _split_line(line)
    return bool(label and resolver.find(written, file))


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] and text[0] in "\"'" else text


def _class_names(resolver: PathResolver, beside: str) -> tuple[str, dict[str, str]]:
    """Return the file that names a list's classes, and the name of each label in order."""
    folder = beside[: beside.rfind("/") + 1]
    if (summary := folder + "readme.json") in resolver.files:
        try:
            details = json.loads(resolver.text(summary, "utf-8"))["class_detail"]
            pairs = sorted((int(each["class_label"]), str(each["class_name"])) for each in details)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{resolver.root / summary} should hold class_detail, "
                f"a list of class_name and class_label ({error!r}). Correct or remove it."
            ) from error
        return summary, {str(label): name for label, name in pairs}
    found = {
        file: _names_in(list(_lines(resolver, file).values()), resolver.root / file)
        for file in resolver.files
        if "/" not in file.removeprefix(folder)
        if file != beside and holds_class_names(resolver, file)
    }
    if len({tuple(names.items()) for names in found.values()}) > 1:
        raise InputError(
            f"In {resolver.root}, {' and '.join(found)} name different classes. Keep one."
        )
    return next(iter(found.items()), ("", {}))


def _names_in(lines: list[str], path: Path) -> dict[str, str]:
    for pattern in (
        r"(?P<label>\d{1,9})[\s,;:]+(?P<name>.+)",
        r"(?P<name>.+?)[\s,;:]+(?P<label>\d{1,9})",
    ):
        matches = [found for line in lines if (found := re.fullmatch(pattern, line))]
        names = {int(found["label"]): _unquoted(found["name"]) for found in matches}
        # 'grade 1', 'grade 2' are names, not a name and its number.
        if len(set(names.values())) == len(lines):
            return {str(label): names[label] for label in sorted(names)}
    if len(set(lines)) < len(lines):
        raise InputError(f"{path} names a class twice. Give each class one line.")
    return {str(label): _unquoted(line) for label, line in enumerate(lines)}
