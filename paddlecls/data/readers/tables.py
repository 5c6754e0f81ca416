"""CSV files of pictures and labels, as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from paddlecls.config import DataConfig
from paddlecls.console import notice
from paddlecls.data.decoding import is_picture_name
from paddlecls.data.imageset import ImageSet, Row, Split, check_class_count, split_named
from paddlecls.data.readers.paths import PathResolver, whole_number
from paddlecls.errors import InputError, some, suggest

_FILE_HEADING = re.compile(
    r"(image|img|file|picture|photo)?(name|path|id|file)?s?|文件名?|图片|路径"
)
_LABEL_HEADING = re.compile(r"(label|class|category|species|breed|target)(name|s)?|标签|类别|分类")
_SPLIT_HEADING = re.compile(r"split|set|subset|partition|划分")
_NO_LABEL = {"", "n/a", "#n/a", "nan", "null"}
_ROWS_TO_JUDGE_BY = 200


class NoLabelColumnError(InputError):
    """A table that names no pictures, or gives them no labels."""


class _Line(NamedTuple):
    number: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_tables(
    resolver: PathResolver, tables: Mapping[str, Split], options: DataConfig
) -> ImageSet:
    """Read one table, or one for each side of a split."""
    rows: list[Row] = []
    forms = []
    for file, part in tables.items():
        try:
            found, label_heading = _read_table(resolver, file, part, options)
        except NoLabelColumnError:
            if part != Split.TEST or not rows:
                raise
            notice(f"Left out {file}: it has no labels.")
            continue
        rows += found
        forms.append(f"{file} (labels from {label_heading})")
    _refuse_two_spellings(resolver.root, {row.label for row in rows})
    return ImageSet.of(str(resolver.root), "table " + ", ".join(forms), rows)


def _read_table(
    resolver: PathResolver, file: str, part: Split, options: DataConfig
) -> tuple[list[Row], str]:
    path = resolver.root / file
    lines = _parse(resolver.text(file), path)
    file_column, start = _find_pictures(resolver, lines, path)
    above = [
        line for line in lines[:start] if line.cell(file_column) and sum(map(bool, line.cells)) > 1
    ]
    named = [line for line in above if _columns(line.cells, _LABEL_HEADING)]
    header = (named or above or [_Line(0, [])])[-1].cells
    body = [line for line in lines[start:] if line.cells != header]

    group_column = None
    if isinstance(options.group, str) and not options.group_is_pattern:
        group_column = _column_called(options.group, header, "data.group", path)
    split_column = next(iter(_columns(header, _SPLIT_HEADING)), None)
    taken = {file_column, group_column, split_column}
    label_column = _label_column(header, body, taken, options.label_column, path)

    rows = []
    for line in body:
        where, written = f"{path}, line {line.number}", line.cell(file_column)
        label = whole_number(line.cell(label_column))
        if _is_remark(line, written, label) and not resolver.find(written):
            continue
        if header and len(line.cells) > len(header):
            raise InputError(f"{where} has more cells than the header. Put quotes round its text.")
        picture = resolver.picture(written, where, path.stem)
        if label.lower() in _NO_LABEL:
            raise InputError(f"{where}: '{written}' has no label. Fill it in or remove the row.")
        side = part if split_column is None else split_named(line.cell(split_column))
        if side is None:
            raise InputError(f"{where}: '{line.cell(split_column)}' should be train, val or test.")
        rows.append(Row(picture, label, side, whole_number(line.cell(group_column)).casefold()))
    return rows, _heading(header, label_column)


def _parse(text: str, path: Path) -> list[_Line]:
    """Return the rows that hold anything, cut at the separator that divides the most of them."""

    def lines(separator: str, limit: int | None = None) -> list[_Line]:
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        try:
            rows = [_Line(reader.line_num, _trimmed(cells)) for cells in islice(reader, limit)]
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: {error}. Check its quotes."
            ) from error
        return [row for row in rows if row.cells]

    return lines(
        max("\t;,|，", key=lambda s: sum(len(r.cells) > 1 for r in lines(s, _ROWS_TO_JUDGE_BY)))
    )


def _trimmed(cells: list[str]) -> list[str]:
    cells = [" ".join(cell.strip().replace("\u200b", "").splitlines()) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_pictures(resolver: PathResolver, lines: list[_Line], path: Path) -> tuple[int, int]:
    """Return the column that names pictures, and the first row that does."""
    sample = lines[:_ROWS_TO_JUDGE_BY]
    hits = [
        [
            at
            for at, line in enumerate(sample)
            if (cell := line.cell(column)) and (is_picture_name(cell) or resolver.find(cell))
        ]
        for column in range(max((len(line.cells) for line in sample), default=0))
    ]
    if not any(hits):
        raise NoLabelColumnError(
            f"No column of {path} names pictures under {resolver.root}. "
            "Give it a column of file names and a column of labels, "
            "and keep it beside the pictures."
        )

    def likelihood(column: int) -> tuple[bool, bool, int]:
        cells = {sample[at].cell(column) for at in hits[column]}
        headed = bool(cells) and any(
            column in _columns(line.cells, _FILE_HEADING) for line in sample[: hits[column][0]]
        )
        return any(is_picture_name(c) and resolver.find(c) for c in cells), headed, len(cells)

    column = max(range(len(hits)), key=likelihood)
    # Rows between a recognised header and the first picture found name pictures that are missing.
    headers = [at for at in range(hits[column][0]) if _columns(sample[at].cells, _LABEL_HEADING)]
    has_suffixes = is_picture_name(sample[hits[column][0]].cell(column))
    return column, headers[-1] + 1 if headers and not has_suffixes else hits[column][0]


def _label_column(
    header: list[str], body: list[_Line], taken: set[int | None], wanted: str | None, path: Path
) -> int:
    if wanted:
        return _column_called(wanted, header, "data.label_column", path)
    filled = {column for line in body for column, cell in enumerate(line.cells) if cell}
    free = [c for c in sorted(filled - taken) if not header or c >= len(header) or header[c]]
    headed = [c for c in _columns(header, _LABEL_HEADING) if c not in taken]
    candidates = [c for c in headed if c in filled] if headed else free
    if not candidates:
        raise NoLabelColumnError(f"{path} has no labels. Put them in a column headed 'label'.")
    if len(candidates) > 1:
        raise InputError(
            f"In {path} the labels could be in "
            f"{some((_heading(header, c) for c in candidates), 6)}. "
            "Name the column with -o data.label_column=NAME, or head it 'label'."
        )
    return candidates[0]


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _columns(header: list[str], names: re.Pattern[str]) -> list[int]:
    return [at for at, cell in enumerate(header) if _plain(cell) and names.fullmatch(_plain(cell))]


def _column_called(name: str, header: list[str], key: str, path: Path) -> int:
    if found := _columns(header, re.compile(re.escape(_plain(name)))):
        return found[0]
    raise InputError(f"{key}: {path} has no column '{name}'. {suggest(name, header)}")


def _heading(header: list[str], column: int) -> str:
    return f"'{header[column]}'" if column < len(header) else f"column {column + 1}"


def _is_remark(line: _Line, written: str, label: str) -> bool:
    is_total = _plain(line.cells[0]) in ("total", "sum", "合计", "总计")
    return is_total or line.cells[0].startswith("#") or not (label or is_picture_name(written))


def _refuse_two_spellings(root: Path, labels: set[str]) -> None:
    check_class_count(str(root), len(labels))
    seen: dict[str, str] = {}
    for label in sorted(labels):
        first = seen.setdefault(
            " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split()), label
        )
        if first != label and len(label) > 1:  # single letters really are classes in both cases
            raise InputError(
                f"The table in {root} has both '{first}' and '{label}' as labels. "
                "Spell them alike, or name them apart if they are two classes."
            )
