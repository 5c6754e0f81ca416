"""What one folder layout, list or table says about pictures, and what counts as a label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from paddlecls.data.decoding import is_picture_name
from paddlecls.data.imageset import (
    Labelling,
    LabelSet,
    Row,
    check_class_count,
    names_in,
    same_spelling,
)
from paddlecls.errors import InputError

UNLABELLED = re.compile(
    r"|\?+|NA|<NA>|NaN|nan|(?i:#?n/a|null|_?(no[ _-]?label|unlabell?ed|untagged)|未标注|无标签)"
)
_NO_NAME = re.compile(r"(\w+://|[a-zA-Z]:\\|\.*/\w+/|\[?\{\W).*|[-+.\d]+([\s,;]+[-+.\d]+)+")
_WHOLE = re.compile(r"(\d+)(?:[.,]0{1,2}|(?:[.,]0+)?[eE]\+0+|[.,]0+[eE]0+)")
_PIECE = re.compile(r"[^\s,;|，；、](?:[^,;|，；、]*[^\s,;|，；、])?")
_FEWEST_WITH_SEVERAL = 0.03  # a smaller share of the pictures may be slips
# As Python, R or Label Studio print one.
_WRITTEN_LIST = re.compile(
    r'(?:\{"choices": ?)?\[([^][{}]*)\]\}?|c?[({]((?:[\'"].*)?)[)}]|character\(0\)'
)
_TICKS = re.compile(r"\[?[01](?:(?:[,;] ?| )[01])+\]?")  # a 0 or 1 for each class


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
    is_final: bool = False  # `paddlecls label` wrote it, so folders' names add nothing
    kind: str = "list"  # or "table", for a file
    detail: str = ""  # where its labels come from
    order: list[str] = field(default_factory=list)  # of the classes
    files: set[str] = field(default_factory=set)  # the lists, tables and label files it used
    left_out: dict[str, str] = field(default_factory=dict)  # why, for each picture passed over
    warnings: list[str] = field(default_factory=list)

    @property
    def labels(self) -> set[str]:
        """The labels that it gives."""
        return {name for label in {row.label for row in self.rows} for name in names_in(label)}


def whole_number(cell: str) -> str:
    """Write '3.0', as spreadsheets save numbers, as '3'."""
    return found[1] if (found := _WHOLE.fullmatch(cell)) else cell


def as_label(labels: Collection[str]) -> Labelling:
    """Return a row's label, from the classes that its line names."""
    if isinstance(labels, LabelSet) or len(labels) > 1:
        return LabelSet(labels)
    return next(iter(labels), None)


def labels_in(
    cells: Collection[str], known: Collection[str], several: bool | None, where: object
) -> dict[str, Collection[str]]:
    """Return the labels that each cell of a column holds. `several` is `data.multi_label`."""
    ticks = {cell: re.findall("[01]", cell) for cell in cells if _TICKS.fullmatch(cell)}
    is_ticks = len(set(map(len, ticks.values()))) == 1
    if is_ticks and all(cell in ticks or UNLABELLED.fullmatch(cell) for cell in cells):
        ticked = {c: LabelSet(str(at) for at, t in enumerate(ticks[c]) if t == "1") for c in ticks}
        return {cell: ticked.get(cell, []) for cell in cells}
    pieces = {cell: _PIECE.findall(cell) for cell in cells}
    seen = Counter(piece for found in pieces.values() for piece in set(found))
    has_separators = any(len(found) > 1 for found in pieces.values())
    if several is None and not known:
        plain = [c for c in cells if not (_WRITTEN_LIST.fullmatch(c) or UNLABELLED.fullmatch(c))]
        unclear = _unclear_commas(plain, pieces, seen) if has_separators else _unclear_spaces(plain)
        if unclear:
            raise InputError(
                f"In {where}, '{min(unclear)}' could be one class or several labels. Add "
                "-o data.multi_label=true to split such cells, or -o data.multi_label=false; "
                "or part the labels by semicolons."
            )
    labels: dict[str, Collection[str]] = {}
    for cell in cells:
        found: Collection[str] = pieces[cell]
        if cell in known:
            found = [cell]
        elif UNLABELLED.fullmatch(cell) or cell == "-":
            found = []
        elif listed := _WRITTEN_LIST.fullmatch(cell):
            inside = listed[1] or listed[2] or ""
            quoted = [name for _, name in re.findall(r"(['\"])(.+?)\1", inside)]
            found = quoted or _PIECE.findall(inside) or LabelSet()
        elif several is False:
            found = [cell]
        elif not has_separators:
            by_spaces = cell.split() if several and not known else [cell]
            found = _listed_words(cell, {*cells, *known}) or by_spaces
        elif ", ".join(found) == cell and not several and all(seen[each] == 1 for each in found):
            found = [cell]  # one name, such as 'tench, Tinca tinca'
        labels[cell] = [] if any(map(UNLABELLED.fullmatch, found)) else found
    return labels


def _listed_words(cell: str, classes: Collection[str]) -> list[str]:
    """'scab rust' is two labels where each is also a class alone."""
    words = re.findall(r"[^\s/+&]+", cell)
    return words if words[1:] and all(word in classes for word in words) else []


def _unclear_commas(
    cells: list[str], pieces: dict[str, list[str]], seen: Counter[str]
) -> list[str]:
    """Return the cells that could as well be one class with a comma or bar in its name."""
    shared = [c for c in cells if pieces[c][1:] and any(seen[each] > 1 for each in pieces[c])]
    if any(";" in cell or "；" in cell for cell in shared):
        return []
    alone = set(cells)
    signs = (
        lambda cell: ", " in cell and alone.isdisjoint(pieces[cell]),  # Smith, Anna
        lambda cell: any(seen[each] == 1 for each in pieces[cell]),  # Deer, mule
        lambda cell: re.fullmatch(r"\d+,\d+", cell) and pieces[cell][1] not in alone,  # 1,5
    )
    return shared if any(all(map(sign, shared)) for sign in signs) else []


def _unclear_spaces(cells: list[str]) -> list[str]:
    alone = set(cells)
    lists = [cell for cell in cells if _listed_words(cell, alone)]
    others = [cell for cell in cells if cell.split()[1:] and cell not in lists]
    # Names of classes seldom make more combinations than they have words.
    is_combinatorial = len(cells) > len({word for cell in cells for word in cell.split()})
    # One list alone may be a name too: 'sea lion', beside 'sea' and 'lion'.
    return (others if lists or is_combinatorial else []) or (lists if len(lists) == 1 else [])


def settle_task(rows: list[Row], several: bool | None, source: str) -> list[Row]:
    """Give every labelled row a LabelSet, or none of them."""
    with_more = [row for row in rows if isinstance(row.label, LabelSet) and len(row.label) > 1]
    labelled = sum(row.label is not None for row in rows) if with_more else 0
    is_rare = len(with_more) < max(2, _FEWEST_WITH_SEVERAL * labelled)
    if with_more and (several is False or (several is None and is_rare)):
        raise InputError(
            f"In {source}, {with_more[0].picture.name} has several labels ({with_more[0].label}), "
            f"as {len(with_more):,} of {labelled:,} pictures do. Keep one label for each, or "
            "train with -o data.multi_label=true."
        )
    if with_more or several:
        return _with_label_sets(rows, several, source)
    return [
        row._replace(label=as_label(list(row.label))) if isinstance(row.label, LabelSet) else row
        for row in rows
    ]


def _with_label_sets(rows: list[Row], several: bool | None, source: str) -> list[Row]:
    given = {row.label for row in rows} - {None}
    classes = {name for label in given for name in names_in(label)}
    # One table may have too few cells to show that 'sea sky' is a list, where all together do.
    sets = {
        label: LabelSet(w for n in names_in(label) for w in _listed_words(n, classes) or [n])
        for label in given
    }
    if several is None and (everywhere := frozenset.intersection(*sets.values())):
        raise InputError(
            f"In {source}, every picture has the label '{min(everywhere)}'. If some rows say that "
            "a label is absent, remove them. If it is right, add -o data.multi_label=true."
        )
    return [row._replace(label=sets.get(row.label)) for row in rows]


def refuse_non_label(label: str, where: str) -> None:
    """Refuse a path, a row of numbers or a piece of JSON."""
    if is_picture_name(label) or _NO_NAME.fullmatch(label):
        raise InputError(
            f"{where}: '{label[:80]}' is a path, numbers or JSON, not a class. "
            "Name a table's column with -o data.label_column=NAME; or, if those are several "
            "labels, add -o data.multi_label=true."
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
