"""Which columns of a table hold its labels, and what they give each row."""

import re
from collections.abc import Collection

from paddlecls.config import DataConfig
from paddlecls.data.imageset import LabelSet
from paddlecls.data.readers.cells import (
    LABEL_HEADING,
    SPLIT_LIKE,
    TRUTH,
    Table,
    column_called,
    columns_headed,
    heading_of,
    plain,
)
from paddlecls.data.readers.reading import UNLABELLED, labels_in
from paddlecls.errors import InputError, some

_LABEL_NUMBER = re.compile(r"(label|class|category|species)(id|index|idx)")
_FURTHER_LABEL = re.compile(rf"({LABEL_HEADING.pattern})\d")
_NO_LABELS = re.compile(
    r"unnamed\d+|id|index|width|height|url|source|author|credit|licen[cs]e|notes?|comments?|remarks?|备注"
    r"|(date|time)+|(created|updated)at|leadtime|annotat(or|ionid)|confidence|[xy](min|max)"
)
_PRESENCE = re.compile(r"confidence|presen(t|ce)|encodedpixels")

Labels = list[Collection[str]]
Ticks = list[bool | None]  # None where a cell says that it is not known


def row_labels(
    table: Table,
    taken: set[int | None],
    options: DataConfig,
    known: Collection[str],
    warnings: list[str],
) -> tuple[str, Labels]:
    """Return where the labels were found, and all of each row's: none, one or several."""
    header = table.header
    filled = {column for line in table.body for column, cell in enumerate(line.cells) if cell}
    usable = filled - taken - set(columns_headed(header, SPLIT_LIKE))
    free = [
        c
        for c in sorted(usable - set(columns_headed(header, _NO_LABELS)))
        if not header or header[c]
    ]
    flags = {
        c: ticks for c in sorted(usable) if header and header[c] if (ticks := _ticks(table, c))
    }
    headed = [
        c
        for c in columns_headed(header, LABEL_HEADING) or columns_headed(header, _LABEL_NUMBER)
        if c not in taken
    ]
    if options.label_column:
        columns = _named(table, options.label_column)
    elif options.class_level:  # the folders give the classes
        columns = []
    elif not headed and len(free) > 1 and flags.keys() >= set(free):
        return "its 0/1 columns", _from_ticks(table, flags, warnings)
    else:
        columns = _only_one(table, [c for c in headed or free if c in filled], headed, flags)
    if not columns:
        return "", [[] for _ in table.body]
    source = some((heading_of(header, c) for c in columns), 6)
    if len(columns) > 1 and len(named := {c: t for c in columns if (t := _ticks(table, c))}) == len(
        columns
    ):
        return source, _from_ticks(table, named, warnings)
    each = [
        _from_cells(table, c, known, options.multi_label, warnings, len(columns) == 1)
        for c in columns
    ]
    labels: Labels = (
        each[0]
        if len(each) == 1
        else [[n for found in row for n in found] for row in zip(*each, strict=True)]
    )
    for column in columns_headed(header, _PRESENCE):
        labels = labels if column in columns else _without_absent(table, column, labels, warnings)
    return source, labels


def _named(table: Table, names: str) -> list[int]:
    """Return the columns that `data.label_column` names: one, or several between commas."""
    is_one = plain(names) in map(plain, table.header)
    return [
        column_called(name, table.header, "data.label_column", table.path)
        for name in ([names] if is_one else names.split(","))
    ]


def _only_one(
    table: Table, columns: list[int], headed: list[int], flags: Collection[int]
) -> list[int]:
    """Return the one column that can hold the labels, if any does, or ask which it is."""
    if len(columns) > 1 and headed:  # a class's number, beside its name
        names = [c for c in columns if not all(map(str.isdecimal, table.column(c)))]
        rows = set(zip(*map(table.column, columns), strict=True))
        is_one_to_one = all(len(set(table.column(c))) == len(rows) for c in columns)
        columns = names if is_one_to_one and len(names) == 1 else columns
    if columns:
        further = [c for c in columns_headed(table.header, _FURTHER_LABEL) if any(table.column(c))]
        is_one_of_many = columns[0] in flags and len(flags) > 2
        columns = sorted({*columns, *further, *(flags if is_one_of_many else ())})
    if len(columns) > 1:
        raise InputError(
            f"In {table.path} the labels could be in "
            f"{some((heading_of(table.header, c) for c in columns), 6)}. "
            "Name the column with -o data.label_column=NAME, or several with A,B,C."
            + " With a column for each class, all must hold only 0 and 1."
            * bool(flags)
        )
    return columns


def _ticks(table: Table, column: int) -> Ticks:
    """Return a 0/1 column's values, and nothing for any other column."""
    cells = table.column(column)
    others = {cell for cell in set(cells) if cell.lower() not in TRUTH}
    return [TRUTH.get(c.lower()) for c in cells] if all(map(UNLABELLED.fullmatch, others)) else []


def _from_ticks(table: Table, flags: dict[int, Ticks], warnings: list[str]) -> Labels:
    classes = {
        table.header[c]: t for c, t in flags.items() if not UNLABELLED.fullmatch(table.header[c])
    }
    if not any(map(any, classes.values())):  # such as a competition's test table, full of zeros
        return [[] for _ in table.body]
    writes_zeros = any(
        cell and not tick
        for c in flags
        for cell, tick in zip(table.column(c), flags[c], strict=True)
        if tick is not None
    )
    labels: Labels = []
    for at, line in enumerate(table.body):
        row = {name: ticks[at] for name, ticks in classes.items()}
        is_unknown = None in row.values() or (writes_zeros and not any(map(line.cell, flags)))
        labels.append([] if is_unknown else [name for name in row if row[name]] or LabelSet())
    never = [name for name, ticks in classes.items() if not any(ticks)]
    if never and table.trains:
        warnings.append(f"No picture of {table.path} has the label {some(never)}.")
    return labels


def _without_absent(table: Table, column: int, labels: Labels, warnings: list[str]) -> Labels:
    """Some tables have a row for each picture and label, and a column that says if it is there."""
    cells = table.column(column)
    if plain(table.header[column]) == "encodedpixels":
        present = list(map(bool, cells))
    elif {cell.lower() for cell in cells} <= TRUTH.keys() - {""}:
        present = [TRUTH[cell.lower()] for cell in cells]
    else:
        return labels
    if absent := present.count(False):
        warnings.append(
            f"In {table.path}, {heading_of(table.header, column)} says of {absent:,} rows that "
            "their label is absent, so they give none."
        )
    return [
        found if is_there else LabelSet() for found, is_there in zip(labels, present, strict=True)
    ]


def _from_cells(
    table: Table,
    column: int,
    known: Collection[str],
    several: bool | None,
    warnings: list[str],
    is_alone: bool,
) -> Labels:
    cells, heading = table.column(column), heading_of(table.header, column)
    if several is None and plain(heading) == "tags" and any(" " in cell for cell in cells):
        several = True  # tags are parted by spaces
    labels = labels_in(set(cells), known, several, table.path)
    blanks = cells.count("")
    # Among several labels a blank is none of them, unless something else says that, or the reverse.
    is_marked = any(not len(found) for cell, found in labels.items() if cell)
    has_none = any(isinstance(found, LabelSet) for found in labels.values())
    if (
        is_alone
        and blanks
        and (several or any(len(each) > 1 for each in labels.values()))
        and not has_none
    ):
        if 3 * blanks > len(cells) and not is_marked:
            raise InputError(
                f"In {table.path}, {blanks:,} blank cells could mean 'none of the labels' or 'not "
                "labelled yet'. Write [] for the first, or ? for the second."
            )
        labels[""] = LabelSet()
        warnings.append(
            f"A blank label in {table.path} is read as none of the labels, not as unlabelled (?)."
        )
    return [labels[cell] for cell in cells]
