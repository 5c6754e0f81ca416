"""What one folder layout, list or table says about pictures, and what counts as a label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from paddlecls.data.decoding import is_picture_name
from paddlecls.data.imageset import Row, check_class_count, same_spelling
from paddlecls.errors import InputError

UNLABELLED = re.compile(
    r"|\?+|NA|<NA>|NaN|nan|(?i:#?n/a|null|_?(no[ _-]?label|unlabell?ed|untagged)|未标注|无标签)"
)
_NO_NAME = re.compile(r"(\w+://|[a-zA-Z]:\\|\.*/\w+/|\[?\{\W).*|[-+.\d]+([\s,;]+[-+.\d]+)+")
_WHOLE = re.compile(r"(\d+)(?:[.,]0{1,2}|(?:[.,]0+)?[eE]\+0+|[.,]0+[eE]0+)")
_WRITTEN_LIST = re.compile(r'(?:\{"choices": ?)?\[([^][{}]*)\]\}?')  # by Python or Label Studio


class NoLabelsError(InputError):
    """A folder layout that gives no classes, or a file that says nothing of these pictures."""


class NotTextError(InputError):
    """A file that is not text in the encoding that it was read in."""


@dataclass
class Reading:
    """One account of some pictures. It is a proposal: nothing is said until it is chosen."""

    form: str  # such as "class folders", or a file's name
    rows: list[Row]
    has_sides: bool = False  # whether it states its rows' sides
    kind: str = "list"  # or "table", for a file
    detail: str = ""  # where its labels come from
    order: list[str] = field(default_factory=list)  # of the classes
    files: set[str] = field(default_factory=set)  # the lists, tables and label files it used
    left_out: dict[str, str] = field(default_factory=dict)  # why, for each picture passed over
    warnings: list[str] = field(default_factory=list)

    @property
    def labels(self) -> set[str]:
        """The labels that it gives."""
        return {row.label for row in self.rows if row.label is not None}


def whole_number(cell: str) -> str:
    """Write '3.0', as spreadsheets save numbers, as '3'."""
    return found[1] if (found := _WHOLE.fullmatch(cell)) else cell


def one_label(labels: list[str], where: str) -> str | None:
    """Return the label of a picture that has at most one."""
    if len(labels) > 1:
        raise InputError(
            f"{where} gives one picture several labels ({' + '.join(labels)}), and a model learns "
            "one class a picture. Keep one label, or rename the class if that is its name."
        )
    return labels[0] if labels else None


def labels_in(cells: Collection[str], known: Collection[str]) -> dict[str, list[str]]:
    """Return the labels that each cell of a column holds: none, one or several."""
    pieces = {
        cell: re.findall(r"[^\s,;|，；、](?:[^,;|，；、]*[^\s,;|，；、])?", cell) for cell in cells
    }
    seen = Counter(piece for found in pieces.values() for piece in set(found))
    labels = {}
    for cell, found in pieces.items():
        if cell in known:
            found = [cell]
        elif UNLABELLED.fullmatch(cell) or cell == "-":
            found = []
        elif listed := _WRITTEN_LIST.fullmatch(cell):
            found = re.findall(r"[^\s,'\"][^,'\"]*", listed[1])
        elif len(found) < 2:  # 'scab rust' is two labels where each is also found alone
            words = re.findall(r"[^\s/+&]+", cell)
            found = words if words[1:] and set(words) <= pieces.keys() else [cell]
        elif ", ".join(found) == cell and all(seen[piece] == 1 for piece in found):
            found = [cell]  # one name, such as 'tench, Tinca tinca'
        labels[cell] = found
    return labels


def refuse_non_label(label: str, where: str) -> None:
    """Refuse a path, a row of numbers or a piece of JSON."""
    if is_picture_name(label) or _NO_NAME.fullmatch(label):
        raise InputError(
            f"{where}: '{label[:80]}' is a path, numbers or JSON, not a class. "
            "Give each picture one label, or name a table's column with -o data.label_column=NAME."
        )


def refuse_two_spellings(source: str, labels: set[str]) -> None:
    """Refuse 'Cat' beside 'cat'."""
    check_class_count(source, len(labels))
    seen: dict[str, str] = {}
    for label in sorted(set(map(same_spelling, labels))):
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
        first = seen.setdefault(plain, label)
        if first != label and len(label) > 1:  # single letters really are classes in both cases
            raise InputError(
                f"{source} has both '{first}' and '{label}' as labels. "
                "Spell them alike, or name them apart if they are two classes."
            )
