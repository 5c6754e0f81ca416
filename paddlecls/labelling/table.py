"""The form of labels.csv. Its label column holds a person's labels, and nothing else."""

import os
from collections import UserString
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from paddlecls.data.imageset import same_spelling
from paddlecls.data.readers.cells import FILE_HEADING, LABEL_HEADING, columns_headed, parse
from paddlecls.data.readers.paths import PathResolver
from paddlecls.data.readers.reading import NotTextError, labels_in, refuse_non_label, whole_number
from paddlecls.errors import InputError
from paddlecls.files import spreadsheet
from paddlecls.labelling.journal import Answer
from paddlecls.labelling.photos import Photos

COLUMNS = (
    "file",
    "label",
    "labelled_by",
    "model_guess",
    "model_confidence",
    "bytes",
    "answer_number",
    "former_label",
)
PERSON, AUDIT, LEFT_OUT = "person", "person (audit)", "not used"
NONE_OF_THEM = "[]"
_UNLABELLED = "?"  # among several labels a photo, `train` may take a blank for none of them
_GONE = "photo missing or changed"
_FORMULA = ("=", "+", "-", "@")
Guess = tuple[str, str, str]  # who made it, the labels, and the confidence


def cell_of(labels: Sequence[str] | None) -> str:
    """Write labels as one cell."""
    return "" if labels is None else ";".join(labels) or NONE_OF_THEM


def checked_class(name: str) -> str:
    """Return a new class's name, unless a table of labels could not hold it."""
    name = same_spelling(" ".join(name.split()))
    refuse_non_label(name, "A new class")
    is_one = labels_in([name], (), None, name)[name] == [name] and whole_number(name) == name
    if not is_one or "," in name or name.startswith(_FORMULA) or not name.isprintable():
        raise InputError(
            f"'{name}' cannot be a class: labels.csv would read it as a formula, as no label or as "
            "several. Choose a word, not NA or a decimal, without , ; | or a leading = + - @."
        )
    return name


@dataclass
class Table:
    """The file's content, by the photos' rows."""

    photos: Photos
    header: list[str] = field(default_factory=lambda: list(COLUMNS))
    answers: dict[int, Answer] = field(default_factory=dict)
    numbers: dict[int, int] = field(default_factory=dict)  # of the step that gave each answer
    own_cells: dict[int, list[str]] = field(default_factory=dict)  # in the user's own columns
    others: list[list[str]] = field(default_factory=list)  # lines about no photo that is here
    former: dict[int, tuple[str, ...]] = field(default_factory=dict)  # of photos that changed

    @classmethod
    def read(
        cls,
        path: Path,
        photos: Photos,
        known: Collection[str],
        renamed: Mapping[str, str] | None = None,
    ) -> "Table":
        """Read a file of ours, or any table with a column of files and one of labels."""
        header, lines = _lines(path)
        table = cls(photos, header)
        cells = {unquoted(cell) for line in lines for cell in (line[1], line[7])}
        # Our own cells leave no doubt; another table's are read as `train` would.
        several = any(";" in cell for cell in cells) if any(line[2] for line in lines) else None
        split = labels_in(cells, known, several, path)
        labels = {cell: tuple(map(same_spelling, names)) for cell, names in split.items()}
        for line, row in zip(lines, _rows(path, photos, lines), strict=True):
            file, label, by, _, _, size, number, former = line[: len(COLUMNS)]
            cell = unquoted(label if label not in ("", _UNLABELLED) else former)
            found = labels[cell] or (() if cell == NONE_OF_THEM else None)
            if found and renamed and label in ("", _UNLABELLED):  # renamed while it was away
                found = tuple(dict.fromkeys(n if n in known else renamed.get(n, n) for n in found))
            if row is None or (size.isdecimal() and int(size) != photos.sizes[row]):
                # Its label waits in another column, or `train` would give it to the wrong photo.
                if row is not None or not os.path.isfile(path.parent / file):
                    line[1:8] = "", by if by == LEFT_OUT else _GONE, "", "", size, number, cell
                if cell or by == LEFT_OUT or any(line[len(COLUMNS) :]):
                    table.others.append(line)
                if row is not None and found is not None:
                    table.former[row] = found
                continue
            answer = Answer(
                found, found is None and by == LEFT_OUT, found is not None and by == AUDIT
            )
            if answer != Answer() and table.answers.setdefault(row, answer)[:2] != answer[:2]:
                raise InputError(f"{path} labels {file} twice, in two ways. Keep one of the lines.")
            if number.isdecimal():
                table.numbers[row] = int(number)
            if any(line[len(COLUMNS) :]):
                table.own_cells[row] = line[len(COLUMNS) :]
        return table

    def write(self, path: Path, guesses: Iterable[Guess], several: bool) -> None:
        """Replace the file, with a guess for each photo."""
        photos, blank = self.photos, [""] * (len(self.header) - len(COLUMNS))
        is_beside = photos.root.is_relative_to(path.parent)
        inside = photos.root.relative_to(path.parent).as_posix() + "/" if is_beside else ""
        files = [(inside + n).removeprefix("./") for n in photos.names] if inside else photos.paths
        unlabelled = _UNLABELLED * several
        with spreadsheet(path, self.header) as write:
            for row, (file, guess) in enumerate(zip(files, guesses, strict=True)):
                label = unlabelled
                if answer := self.answers.get(row):
                    label = cell_of(answer.labels) or unlabelled
                    by = LEFT_OUT if answer.is_left_out else AUDIT if answer.is_audit else PERSON
                    guess = (by, "", "")
                file = "./" + file if file.startswith((*_FORMULA, "#", " ")) else file
                own = map(UserString, self.own_cells.get(row, blank))  # -33.9 gets no quote mark
                write((file, label, *guess, photos.sizes[row], self.numbers.get(row), "", *own))
            for line in self.others:
                own = map(UserString, line[len(COLUMNS) :])
                write([line[0], line[1] or unlabelled, *line[2 : len(COLUMNS)], *own])


def _lines(path: Path) -> tuple[list[str], list[list[str]]]:
    """Return the header and the lines, with our columns first and then the user's own."""
    try:
        text = PathResolver(path.parent, None).text(path.name)
    except NotTextError as error:
        raise InputError(f"{path} is not UTF-8. In Excel, save it as 'CSV UTF-8'.") from error
    header, *lines = [line.cells for line in parse(text, path)] or [list(COLUMNS)]
    header += [""] * (max(map(len, lines), default=0) - len(header))
    ours = [header.index(name) if name in header else None for name in COLUMNS]
    for at, pattern in enumerate((FILE_HEADING, LABEL_HEADING)):
        found = columns_headed(header, pattern)
        if ours[at] is None and len(found) != 1:
            raise InputError(
                f"{path} needs a first line that heads one column 'file' and one 'label'. "
                "Add it, or name a new file with --labels."
            )
        ours[at] = found[0] if ours[at] is None else ours[at]
    order = [*ours, *(at for at in range(len(header)) if at not in ours)]
    names = [COLUMNS[at] if column is None else header[column] for at, column in enumerate(order)]
    return names, [
        [line[at] if at is not None and at < len(line) else "" for at in order] for line in lines
    ]


def _rows(path: Path, photos: Photos, lines: list[list[str]]) -> list[int | None]:
    """Find each line's photo. A card's folder may have another path than it had."""
    folder = os.path.join(path.parent, "")
    paths = (os.path.normpath(os.path.join(folder, line[0])) for line in lines)
    rows = [photos.rows.get(each) for each in paths]
    taken, resolver = set(rows), PathResolver(photos.root, None, photos.tree)
    for at, line in enumerate(lines):
        if rows[at] is None and line[0] and not os.path.isfile(os.path.join(folder, line[0])):
            found = [photos.rows.get(picture.name) for picture in resolver.find(line[0])]
            rows[at] = found[0] if len(found) == 1 and found[0] not in taken else None
    return rows


def unquoted(cell: str) -> str:
    """Undo what keeps a spreadsheet from running a cell, and what it does to a number."""
    return whole_number(cell[1:] if cell[:1] == "'" and cell[1:2] in _FORMULA else cell)
