"""Tables of pictures and labels, as spreadsheets and labelling tools save them."""

import csv
import io
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from paddlecls.config import DataConfig
from paddlecls.data.decoding import is_picture_name
from paddlecls.data.imageset import LabelSet, Split, splits_named
from paddlecls.data.readers.paths import Entry, PathResolver
from paddlecls.data.readers.reading import (
    UNLABELLED,
    NoLabelsError,
    Reading,
    labels_in,
    refuse_two_spellings,
    whole_number,
)
from paddlecls.errors import InputError, some, suggest

# Headings are compared in lower case, without spaces or punctuation.
_FILE = re.compile(r"(image|img|file|picture|photo)(name|path|id|file)*s?|paths?|文件名?|图片|路径")
_NUMBER = re.compile(
    r"(?!unnamed|row).*(id|image|img|file|picture|photo|name|code|frame|编号|图).*"
)
_FOLDER = re.compile(
    r"(image|img|sub)?(folder|dir|directory)(name|path)?|(relative)?path|文件夹|目录"
)
_LABEL = re.compile(
    r"(label|class|category|species|breed|target|choice|diagnosis|dx)(name|s)?|标签|类别|分类"
)
_LABEL_NUMBER = re.compile(r"(label|class|category|species)(id|index|idx)")
_SPLIT = re.compile(r"split|set|subset|partition|划分")
_SPLIT_FLAG = re.compile(r"is(train|training|val|valid|validation|test)(img|image|set)?")
_SPLIT_LIKE = re.compile(r".*(split|fold)\d*|usage|train|val|valid|test")
_NO_LABELS = re.compile(
    r"unnamed\d+|id|index|width|height|url|source|author|credit|licen[cs]e|notes?|comments?|remarks?|备注"
    r"|(date|time)+|(created|updated)at|leadtime|annotat(or|ionid)|confidence|[xy](min|max)"
)
_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}
_TOTALS = ("total", "sum", "合计", "总计")
_ROWS_TO_JUDGE_BY = 200


class _Line(NamedTuple):
    number: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class _Table(NamedTuple):
    path: Path
    header: list[str]
    body: list[_Line]

    def column(self, at: int | None) -> list[str]:
        return [whole_number(line.cell(at)) for line in self.body]


def read_table(
    resolver: PathResolver,
    file: str,
    part: Split | None,
    options: DataConfig,
    known: Collection[str],
) -> Reading:
    """Read a table whose rows are on the side `part`, unless a column of it says otherwise."""
    path = resolver.root / file
    is_workbook = path.suffix.lower() == ".xlsx"
    lines = _sheet(resolver, file) if is_workbook else _parse(resolver.text(file), path)
    table, file_column = _find_pictures(resolver, file, lines)
    written = [line.cell(file_column) for line in table.body]
    taken: set[int | None] = {file_column}
    for column in _columns(table.header, _FOLDER):
        pairs = zip(table.column(column), written, strict=True)
        joined = [f"{folder}/{name}".lstrip("/") for folder, name in pairs]
        if column not in taken and any(resolver.find(n, file) for n in joined[:_ROWS_TO_JUDGE_BY]):
            written, taken = joined, {*taken, column}
    group_column = None
    if isinstance(options.group, str) and not options.group_is_pattern:
        group_column = _column_called(options.group, table.header, "data.group", path)
    split_column, parts = _sides(table, part)
    taken |= {group_column, split_column}
    warnings: list[str] = []
    heading, labels = _labels(table, taken, options, known, warnings)

    entries = []
    for line, name, found, side in zip(table.body, written, labels, parts, strict=True):
        if len(found) or is_picture_name(name) or (name and resolver.find(name, file)):
            group = whole_number(line.cell(group_column)).casefold()
            entries.append(Entry(line.number, name, found, side, group, line.cells))
    reading = resolver.reading(file, entries, known)
    reading.kind, reading.detail = "table", heading and f"labels from {heading}"
    reading.warnings += warnings
    refuse_two_spellings(str(path), reading.labels)
    for column in set(_columns(table.header, _SPLIT_LIKE)) - taken:
        if table.header[column] not in (*reading.labels, options.label_column):
            reading.warnings.append(
                f"Not used: the column '{table.header[column]}' of {path}. To split by it, "
                "head it 'split' and fill it with train, val and test."
            )
    return reading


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

    divided = {s: sum(len(r.cells) > 1 for r in lines(s, _ROWS_TO_JUDGE_BY)) for s in "\t;,|，"}
    is_aligned = not any(divided.values()) and re.match(r"\S+\.\w{3,4} +\S", text)
    return lines(" " if is_aligned else max(divided, key=divided.__getitem__))


def _trimmed(cells: list[str]) -> list[str]:
    cells = [" ".join(cell.strip().replace("\u200b", "").splitlines()) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _sheet(resolver: PathResolver, file: str) -> list[_Line]:
    """Return the rows of the one sheet of a workbook that names pictures."""
    import openpyxl

    path, data = resolver.root / file, io.BytesIO(resolver.read(file))
    try:
        book = openpyxl.load_workbook(data, data_only=True)
    except Exception as error:  # a damaged workbook raises whatever its parsers do
        raise InputError(f"{path} cannot be read ({error}). Save it as CSV UTF-8.") from error
    sheets = {}
    for sheet in book.worksheets:
        rows = (_trimmed(["" if v is None else str(v) for v in row]) for row in sheet.values)
        lines = [_Line(number, cells) for number, cells in enumerate(rows, 1) if cells]
        with suppress(NoLabelsError):
            _find_pictures(resolver, file, lines)
            sheets[sheet.title] = lines
    if len(sheets) > 1:
        raise InputError(
            f"In {path}, the sheets {some(sheets)} all name pictures. "
            "Save each that you want as a CSV, such as train.csv and test.csv."
        )
    return next(iter(sheets.values()), [])


def _find_pictures(resolver: PathResolver, file: str, lines: list[_Line]) -> tuple[_Table, int]:
    """Find the column that names pictures, and with it the header and the rows."""
    path, sample = resolver.root / file, lines[:_ROWS_TO_JUDGE_BY]
    found = {}
    for column in range(max((len(line.cells) for line in sample), default=0)):
        cells = [line.cell(column) for line in sample]
        present = {cell for cell in set(cells) if cell and resolver.find(cell, file)}
        hits = [at for at, cell in enumerate(cells) if cell in present or is_picture_name(cell)]
        if not hits:
            continue
        above = [(at, line.cells) for at, line in enumerate(sample[: hits[0]]) if line.cells[1:]]
        named = [row for row in above if _columns(row[1], _LABEL)]
        at, header = (named or [r for r in above if cells[r[0]]] or above or [(-1, [])])[-1]
        is_number = all(cells[hit].isdecimal() for hit in hits)
        # Row numbers, counts and grades match pictures that are named by number, by chance.
        if is_number and header and column not in _columns(header, _NUMBER):
            continue
        has_suffix = is_picture_name(cells[hits[0]])
        # Rows between a recognised header and the first picture found name missing pictures.
        start = at + 1 if named and not has_suffix else hits[0]
        rank = (
            has_suffix and bool(present),
            column in _columns(header, _FILE),
            not is_number,
            len(present) > len(sample) / 2 if is_number else len(present),
        )
        found[column] = rank, header, start
    if not found:
        raise NoLabelsError(
            f"No column of {path} names pictures under {resolver.root}. Give it a column of "
            "file names headed 'file' and a column of labels, and keep it beside the pictures."
        )
    column = max(found, key=lambda each: found[each][0])
    rank, header, start = found[column]
    if not rank[2] and len(rivals := [c for c in found if found[c][0] == rank]) > 1:
        raise InputError(
            f"In {path} the pictures could be named by "
            f"{some(_heading(header, c) for c in rivals)}. Head the right column 'file'."
        )
    body = [
        line
        for line in lines[start:]
        if line.cells != header
        if not _is_remark(line) or resolver.find(line.cell(column), file)
    ]
    if long := [line.number for line in body if header and len(line.cells) > len(header)]:
        raise InputError(
            f"{path}, line {long[0]} has more cells than the header. Put quotes round its text."
        )
    return _Table(path, header, body), column


def _sides(table: _Table, part: Split | None) -> tuple[int | None, list[Split | None]]:
    """Return the column that gives the split, known by its heading or cells, and each side."""
    for column in _columns(table.header, _SPLIT_FLAG):
        flags = [_TRUTH.get(cell.lower()) for cell in table.column(column)]
        word = _plain(table.header[column])[2:5]
        sides = {"tra": (Split.TEST, Split.TRAIN), "tes": (Split.TRAIN, Split.TEST)}
        if None not in flags:
            pair = sides.get(word, (Split.TRAIN, Split.VALIDATION))
            return column, [pair[bool(flag)] for flag in flags]
    headed = _columns(table.header, _SPLIT)
    width = max((len(line.cells) for line in table.body), default=0)
    for column in (*headed, *sorted(set(range(width)) - set(_columns(table.header, _LABEL)))):
        cells = {line.cell(column) for line in table.body}
        are_words = len(cells) < 20 and not any("/" in c or is_picture_name(c) for c in cells)
        named = splits_named(cells) if are_words or column in headed else {}
        if column in headed or len(set(named.values())) > 1:
            for line in table.body:
                if line.cell(column) not in named and line.cells[1:]:
                    raise InputError(
                        f"{table.path}, line {line.number}: '{line.cell(column)}' in "
                        f"{_heading(table.header, column)} should be train, val or test."
                    )
            return column, [named.get(line.cell(column)) for line in table.body]
    return None, [part] * len(table.body)


def _labels(
    table: _Table,
    taken: set[int | None],
    options: DataConfig,
    known: Collection[str],
    warnings: list[str],
) -> tuple[str, list[Collection[str]]]:
    """Return where the labels were found, and all of each row's: none, one or several."""
    header = table.header
    filled = {column for line in table.body for column, cell in enumerate(line.cells) if cell}
    ruled_out = {*taken, *_columns(header, _NO_LABELS), *_columns(header, _SPLIT_LIKE)}
    free = [c for c in sorted(filled - ruled_out) if not header or header[c]]
    headed = _columns(header, _LABEL) or _columns(header, _LABEL_NUMBER)
    columns = [c for c in headed if c not in taken] or free
    flags = {c: [_TRUTH.get(v.lower()) for v in table.column(c)] for c in sorted(filled - taken)}
    flags = {c: ticks for c, ticks in flags.items() if None not in ticks and header and header[c]}
    if options.label_column:
        columns = [_column_called(options.label_column, header, "data.label_column", table.path)]
    elif options.class_level:  # the folders give the classes
        columns = []
    elif len(free) > 1 and columns is free and flags.keys() >= set(free):
        classes = [c for c in flags if not UNLABELLED.fullmatch(header[c])]
        lines = range(len(table.body))
        return "its 0/1 columns", [
            _ticked(header[c] for c in classes if flags[c][at]) for at in lines
        ]
    columns = [column for column in columns if column in filled]
    if len(columns) > 1 and set(columns) <= set(headed):  # a class's number, beside its name
        names = [c for c in columns if not all(map(str.isdecimal, table.column(c)))]
        rows = set(zip(*map(table.column, columns), strict=True))
        is_one_to_one = all(len(set(table.column(c))) == len(rows) for c in columns)
        columns = names if is_one_to_one and len(names) == 1 else columns
    if len(columns) > 1:
        raise InputError(
            f"In {table.path} the labels could be in "
            f"{some((_heading(header, c) for c in columns), 6)}. "
            "Name the column with -o data.label_column=NAME, or head it 'label'."
            + " With a column for each class, all must hold only 0 and 1."
            * bool(flags)
        )
    if not columns:
        return "", [[] for _ in table.body]
    cells, heading = table.column(columns[0]), _heading(header, columns[0])
    several = options.multi_label
    if several is None and _plain(heading) == "tags" and any(" " in cell for cell in cells):
        several = True  # tags are parted by spaces
    labels = labels_in(set(cells), known, several, table.path)
    blanks = cells.count("")
    # Among several labels a blank is none of them, unless something else says that, or the reverse.
    is_marked = any(not len(found) for cell, found in labels.items() if cell)
    has_none = any(isinstance(found, LabelSet) for found in labels.values())
    if blanks and (several or any(len(each) > 1 for each in labels.values())) and not has_none:
        if 3 * blanks > len(cells) and not is_marked:
            raise InputError(
                f"In {table.path}, {blanks:,} blank cells could mean 'none of the labels' or 'not "
                "labelled yet'. Write [] for the first, or ? for the second."
            )
        labels[""] = LabelSet()
        warnings.append(
            f"A blank label in {table.path} is read as none of the labels, not as unlabelled (?)."
        )
    return heading, [labels[cell] for cell in cells]


def _ticked(classes: Iterable[str]) -> Collection[str]:
    return list(classes) or LabelSet()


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


def _is_remark(line: _Line) -> bool:
    return line.cells[0][:1] == "#" or line.cells[0].lower().strip(" :") in _TOTALS
