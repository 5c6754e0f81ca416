"""Tables of pictures and labels, as spreadsheets and labelling tools save them."""

import io
import re
from collections.abc import Collection
from contextlib import suppress

from paddlecls.config import DataConfig
from paddlecls.data.decoding import is_picture_name
from paddlecls.data.imageset import LabelSet, Split, splits_named
from paddlecls.data.readers.cells import (
    FILE_HEADING,
    LABEL_HEADING,
    ROWS_TO_JUDGE_BY,
    SPLIT_LIKE,
    TRUTH,
    Line,
    Table,
    column_called,
    columns_headed,
    heading_of,
    parse,
    plain,
    trimmed,
)
from paddlecls.data.readers.label_columns import Labels, row_labels
from paddlecls.data.readers.paths import Entry, PathResolver
from paddlecls.data.readers.reading import (
    NoLabelsError,
    Reading,
    refuse_two_spellings,
    whole_number,
)
from paddlecls.errors import InputError, some

_NUMBER = re.compile(
    r"(?!unnamed|row).*(id|image|img|file|picture|photo|name|code|frame|编号|图).*"
)
_FOLDER = re.compile(
    r"(image|img|sub)?(folder|dir|directory)(name|path)?|(relative)?path|文件夹|目录"
)
_SPLIT = re.compile(r"split|set|subset|partition|划分")
_SPLIT_FLAG = re.compile(r"is(train|training|val|valid|validation|test)(img|image|set)?")
_ANNOTATOR = re.compile(r"(annotator|label+er|rater|worker)(id)?")
_TOTALS = ("total", "sum", "合计", "总计")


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
    lines = _sheet(resolver, file) if is_workbook else parse(resolver.text(file), path)
    table, file_column = _find_pictures(resolver, file, lines)
    table = table._replace(trains=not (part or any(splits_named(file.split("/")[:-1]).values())))
    written = [line.cell(file_column) for line in table.body]
    taken: set[int | None] = {file_column}
    for column in columns_headed(table.header, _FOLDER):
        pairs = zip(table.column(column), written, strict=True)
        joined = [f"{folder}/{name}".lstrip("/") for folder, name in pairs]
        if column not in taken and any(resolver.find(n, file) for n in joined[:ROWS_TO_JUDGE_BY]):
            written, taken = joined, {*taken, column}
    group_column = None
    if isinstance(options.group, str) and not options.group_is_pattern:
        group_column = column_called(options.group, table.header, "data.group", path)
    split_column, parts = _sides(table, part)
    taken |= {group_column, split_column}
    warnings: list[str] = []
    heading, labels = row_labels(table, taken, options, known, warnings)

    _refuse_disagreement(table, written, labels)
    is_ours = {"labelled_by", "bytes"} <= set(table.header)  # `paddlecls label` wrote it
    if is_ours:
        labels = _of_unchanged_files(table, written, labels, warnings)

    entries = []
    for line, name, found, side in zip(table.body, written, labels, parts, strict=True):
        if len(found) or is_picture_name(name) or (name and resolver.find(name, file)):
            group = whole_number(line.cell(group_column)).casefold()
            entries.append(Entry(line.number, name, found, side, group, line.cells))
    reading = resolver.reading(file, entries, known)
    reading.kind, reading.detail = "table", heading and f"labels from {heading}"
    reading.warnings += warnings
    reading.is_final = is_ours
    refuse_two_spellings(str(path), reading.labels)
    for column in set(columns_headed(table.header, SPLIT_LIKE)) - taken:
        if table.header[column] not in (*reading.labels, options.label_column):
            reading.warnings.append(
                f"Not used: the column '{table.header[column]}' of {path}. To split by it, "
                "head it 'split' and fill it with train, val and test."
            )
    return reading


def _sheet(resolver: PathResolver, file: str) -> list[Line]:
    """Return the rows of the one sheet of a workbook that names pictures."""
    import openpyxl

    path, data = resolver.root / file, io.BytesIO(resolver.read(file))
    try:
        book = openpyxl.load_workbook(data, data_only=True)
    except Exception as error:  # a damaged workbook raises whatever its parsers do
        raise InputError(f"{path} cannot be read ({error}). Save it as CSV UTF-8.") from error
    sheets = {}
    for sheet in book.worksheets:
        rows = (trimmed(["" if v is None else str(v) for v in row]) for row in sheet.values)
        lines = [Line(number, cells) for number, cells in enumerate(rows, 1) if cells]
        with suppress(NoLabelsError):
            _find_pictures(resolver, file, lines)
            sheets[sheet.title] = lines
    if len(sheets) > 1:
        raise InputError(
            f"In {path}, the sheets {some(sheets)} all name pictures. "
            "Save each that you want as a CSV, such as train.csv and test.csv."
        )
    return next(iter(sheets.values()), [])


def _find_pictures(resolver: PathResolver, file: str, lines: list[Line]) -> tuple[Table, int]:
    """Find the column that names pictures, and with it the header and the rows."""
    path, sample = resolver.root / file, lines[:ROWS_TO_JUDGE_BY]
    found = {}
    for column in range(max((len(line.cells) for line in sample), default=0)):
        cells = [line.cell(column) for line in sample]
        present = {cell for cell in set(cells) if cell and resolver.find(cell, file)}
        hits = [at for at, cell in enumerate(cells) if cell in present or is_picture_name(cell)]
        if not hits:
            continue
        above = [(at, line.cells) for at, line in enumerate(sample[: hits[0]]) if line.cells[1:]]
        named = [row for row in above if columns_headed(row[1], LABEL_HEADING)]
        at, header = (named or [r for r in above if cells[r[0]]] or above or [(-1, [])])[-1]
        is_number = all(cells[hit].isdecimal() for hit in hits)
        # Row numbers, counts and grades match pictures that are named by number, by chance.
        if is_number and header and column not in columns_headed(header, _NUMBER):
            continue
        has_suffix = is_picture_name(cells[hits[0]])
        # Rows between a recognised header and the first picture found name missing pictures.
        start = at + 1 if named and not has_suffix else hits[0]
        rank = (
            has_suffix and bool(present),
            column in columns_headed(header, FILE_HEADING),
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
            f"{some(heading_of(header, c) for c in rivals)}. Head the right column 'file'."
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
    return Table(path, header, body), column


def _sides(table: Table, part: Split | None) -> tuple[int | None, list[Split | None]]:
    """Return the column that gives the split, known by its heading or cells, and each side."""
    for column in columns_headed(table.header, _SPLIT_FLAG):
        flags = [TRUTH.get(cell.lower()) for cell in table.column(column)]
        word = plain(table.header[column])[2:5]
        sides = {"tra": (Split.TEST, Split.TRAIN), "tes": (Split.TRAIN, Split.TEST)}
        if None not in flags:
            pair = sides.get(word, (Split.TRAIN, Split.VALIDATION))
            return column, [pair[bool(flag)] for flag in flags]
    headed = columns_headed(table.header, _SPLIT)
    width = max((len(line.cells) for line in table.body), default=0)
    for column in (
        *headed,
        *sorted(set(range(width)) - set(columns_headed(table.header, LABEL_HEADING))),
    ):
        cells = {line.cell(column) for line in table.body}
        are_words = len(cells) < 20 and not any("/" in c or is_picture_name(c) for c in cells)
        named = splits_named(cells) if are_words or column in headed else {}
        if column in headed or len(set(named.values())) > 1:
            for line in table.body:
                if line.cell(column) not in named and line.cells[1:]:
                    raise InputError(
                        f"{table.path}, line {line.number}: '{line.cell(column)}' in "
                        f"{heading_of(table.header, column)} should be train, val or test."
                    )
            return column, [named.get(line.cell(column)) for line in table.body]
    return None, [part] * len(table.body)


def _refuse_disagreement(table: Table, names: list[str], labels: Labels) -> None:
    """Two annotators' rows for one picture are two opinions, not two labels."""
    for column in columns_headed(table.header, _ANNOTATOR):
        said: dict[str, dict[str, set[str]]] = {}
        for name, who, found in zip(names, table.column(column), labels, strict=True):
            if found:
                said.setdefault(name, {}).setdefault(who, set()).update(found)
        if disputed := [n for n, by in said.items() if len(set(map(frozenset, by.values()))) > 1]:
            raise InputError(
                f"In {table.path}, annotators disagree about {some(disputed)}. "
                "Keep one annotator's rows for each picture."
            )


def _of_unchanged_files(
    table: Table, names: list[str], labels: Labels, warnings: list[str]
) -> Labels:
    """A card that is used again has new photos under the old names."""
    changed = set()
    for name, size, found in zip(
        names, table.column(table.header.index("bytes")), labels, strict=True
    ):
        file = table.path.parent / name
        if (
            size.isdecimal()
            and (found or isinstance(found, LabelSet))
            and file.is_file()
            and file.stat().st_size != int(size)
        ):
            changed.add(name)
    if changed:
        warnings.append(
            f"{some(sorted(changed))} changed after being labelled in {table.path}, and count as "
            "unlabelled. Label them again with paddlecls label."
        )
    return [[] if name in changed else found for name, found in zip(names, labels, strict=True)]


def _is_remark(line: Line) -> bool:
    return line.cells[0][:1] == "#" or line.cells[0].lower().strip(" :") in _TOTALS
