"""List files: the tutorial's `path<TAB>label`, and PaddleClas's and PaddleX's `path label`."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from paddlecls.data.decoding import is_picture_name
from paddlecls.data.imageset import ImageSet, Row, Split, check_class_count, same_spelling
from paddlecls.data.readers.paths import PathResolver, whole_number
from paddlecls.errors import InputError
from paddlecls.files import write_json, write_text

_LABEL_FILE = re.compile(r"(.*[_-])?(labels?|class(es)?)([_-]?(list|names|map))?\.txt", re.I)
_LINE = re.compile(r"(.+\.\w{3,4}[\"']?)[\s,;]+(\S.*)|(.+?)[\s,;]+([^\s,;]+)")


def read_lists(resolver: PathResolver, lists: Mapping[str, Split]) -> ImageSet:
    """Read list files, with the class names that lie beside them."""
    names_file, names = _class_names(resolver, lists)
    rows = []
    for file, part in lists.items():
        entries = [
            (where, *_split_line(resolver, line, where)) for where, line in _lines(resolver, file)
        ]
        numbered = sum(label.isdecimal() for _, _, label in entries) > len(entries) / 2
        for where, path, label in entries:
            if numbered and not label.isdecimal():
                raise InputError(f"{where}: the label '{label}' should be one whole number.")
            label = str(int(label[:18])) if numbered else label
            if names and label not in names and label not in names.values():
                raise InputError(
                    f"{where}: the label {label} is not in {names_file}. Add it there."
                )
            picture = resolver.picture(path, where, Path(file).stem)
            rows.append(Row(picture, names.get(label, label), part))
    form = "lists " + ", ".join(lists) + (f" with names from {names_file}" if names else "")
    return ImageSet.of(str(resolver.root), form, rows, list(names.values()))


def listed_classes(resolver: PathResolver, images: ImageSet) -> list[str]:
    """Return every class that the lists could name, at the place of its number."""
    names = _class_names(resolver, {})[1] or {name: name for name in images.classes}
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
        lines = (f"{images.pictures[at].name}\t{images.labels[at]}\n" for at in order)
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


def _lines(resolver: PathResolver, file: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(re.split(r"\r\r?\n|\r|\n", resolver.text(file)), 1):
        line = line.strip()
        if line and not re.match(r"#(\s|$)", line):
            yield f"{resolver.root / file}, line {number}", line


def _split_line(resolver: PathResolver, line: str, where: str) -> tuple[str, str]:
    found = _LINE.fullmatch(line)
    if not found or (is_picture_name(line) and resolver.find(line)):
        raise InputError(f"{where}: '{line[:80]}' should be a picture's path and then its label.")
    path, label = found.group(1, 2) if found[1] else found.group(3, 4)
    return _unquoted(path), whole_number(_unquoted(label))


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] and text[0] in "\"'" else text


def _class_names(resolver: PathResolver, lists: Mapping[str, Split]) -> tuple[str, dict[str, str]]:
    """Return the file that names the classes, and the name of each label in order."""
    if "readme.json" in resolver.top_files:
        try:
            details = json.loads(resolver.text("readme.json", "utf-8"))["class_detail"]
            pairs = sorted(
                (int(entry["class_label"]), str(entry["class_name"])) for entry in details
            )
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{resolver.root / 'readme.json'} should hold class_detail, "
                f"a list of class_name and class_label ({error!r}). Correct or remove it."
            ) from error
        return "readme.json", {str(label): name for label, name in pairs}
    found = {}
    for file in filter(_LABEL_FILE.fullmatch, resolver.top_files):
        lines = [line for _, line in _lines(resolver, file)] if file not in lists else []
        if lines and not re.search(r"\.\w{3,4}\s+\d+$", lines[0]):  # not a list of pictures
            found[file] = _names_in(lines, resolver.root / file)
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
