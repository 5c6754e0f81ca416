"""A spreadsheet of every photo, with its capture time, and each class's total."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from paddlecls.console import printable
from paddlecls.labelling.labeller import Labeller
from paddlecls.labelling.table import LEFT_OUT, PERSON, cell_of

_PHOTO_COLUMNS = {"file": 44, "taken": 20, "label": 24, "labelled_by": 14, "confidence": 12}
_TOTAL_COLUMNS = {"class": 24, "by_a_person": 14, "guessed": 12, "photos": 12, "bursts": 12}


def workbook(labeller: Labeller) -> bytes:
    """Return an .xlsx file. A photo has a person's label, or else the model's guess."""
    import openpyxl

    lines: list[list[Any]] = []
    given, guessed, bursts = Counter[str](), Counter[str](), defaultdict(set)
    with labeller.lock:
        beliefs, classes = labeller.beliefs(), labeller.classes
        for row, name in enumerate(labeller.photos.names):
            answer = labeller.store.answers.get(row)
            labels, by, confidence = None, "unreadable" * (row in labeller.reader.unreadable), None
            if answer:
                labels, by = answer.labels, LEFT_OUT if answer.is_left_out else PERSON
            elif guess := beliefs and beliefs.guess(row):
                labels, by, confidence = guess[0], "burst" if guess[2] else "model", guess[1]
            taken, burst = None, -1 - row
            if beliefs and (at := beliefs.position.get(row)) is not None:
                taken, burst = _time(beliefs.space.taken[at]), int(beliefs.space.bursts[at])
            for label in labels or ():
                (given if answer else guessed)[label] += 1
                bursts[label].add(burst)
            lines.append([name, taken, cell_of(labels), by, confidence and round(confidence, 2)])
    totals = [[c, given[c], guessed[c], given[c] + guessed[c], len(bursts[c])] for c in classes]
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    _fill(book.create_sheet("photos"), _PHOTO_COLUMNS, lines)
    _fill(book.create_sheet("totals"), _TOTAL_COLUMNS, totals)
    book.save(content)
    return content.getvalue()


def _time(seconds: float) -> datetime | None:
    return datetime(1970, 1, 1) + timedelta(seconds=seconds) if seconds == seconds else None


def _fill(sheet: Any, widths: dict[str, int], lines: Iterable[list[Any]]) -> None:
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        if not (value and isinstance(value, str)):
            return None if value == "" else value
        text = WriteOnlyCell(sheet, printable(value))
        text.data_type = "s"  # never a formula
        return text

    for letter, width in zip("ABCDE", widths.values(), strict=True):
        sheet.column_dimensions[letter].width = width
    sheet.freeze_panes = "A2"
    for line in (list(widths), *lines):
        sheet.append(list(map(cell, line)))
