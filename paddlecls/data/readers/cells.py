"""A table as rows of cells, and finding its columns by their headings."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from paddlecls.data.readers.reading import whole_number
from paddlecls.errors import InputError, suggest

# Headings are compared in lower case, without spaces or punctuation.
FILE_HEADING = re.compile(
    r"(image|img|file|picture|photo)(name|path|id|file)*s?|paths?|文件名?|图片|路径"
)
LABEL_HEADING = re.compile(
    r"(label|class|category|species|breed|target|choice|diagnosis|dx)(name|s)?|标签|类别|分类"
)
SPLIT_LIKE = re.compile(r".*(split|fold)\d*|usage|train|val|valid|test")
TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}
ROWS_TO_JUDGE_BY = 200


class Line(NamedTuple):
    number: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class Table(NamedTuple):
    path: Path
    header: list[str]
    body: list[Line]
    trains: bool = True  # not so if it lists only validation or test pictures

    def column(self, at: int | None) -> list[str]:
        return [whole_number(line.cell(at)) for line in self.body]


def parse(text: str, path: Path) -> list[Line]:
    """Return the rows that hold anything, cut at the separator that divides the most of them."""

    def lines(separator: str, limit: int | None = None) -> list[Line]:
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        try:
            rows = [Line(reader.line_num, trimmed(cells)) for cells in islice(reader, limit)]
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: {error}. Check its quotes."
            ) from error
        return [row for row in rows if row.cells]

    divided = {s: sum(len(r.cells) > 1 for r in lines(s, ROWS_TO_JUDGE_BY)) for s in "\t;,|，"}
    is_aligned = not any(divided.values()) and re.match(r"\S+\.\w{3,4} +\S", text)
    return lines(" " if is_aligned else max(divided, key=divided.__getitem__))


def trimmed(cells: list[str]) -> list[str]:
    cells = [" ".join(cell.strip().replace("\u200b", "").splitlines()) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def columns_headed(header: list[str], names: re.Pattern[str]) -> list[int]:
    return [at for at, cell in enumerate(header) if plain(cell) and names.fullmatch(plain(cell))]


def column_called(name: str, header: list[str], key: str, path: Path) -> int:
    if found := columns_headed(header, re.compile(re.escape(plain(name)))):
        return found[0]
    raise InputError(f"{key}: {path} has no column '{name}'. {suggest(name, header)}")


def heading_of(header: list[str], column: int) -> str:
    return f"'{header[column]}'" if column < len(header) else f"column {column + 1}"
