"""Labelled pictures, whatever they came from."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from paddlecls import limits
from paddlecls.console import count
from paddlecls.data.decoding import Picture
from paddlecls.errors import InputError, some


class Split(IntEnum):
    """A side of a split. Validation pictures may choose a model; test pictures never do."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2


_SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(training|train|训练)|(validation|validate|valid|val|evaluation|eval|dev|验证)"
    r"|(testing|test|测试))"
    r"(?:[ _-]?(?:set|dataset|data|images?|imgs?|list|labels?|annotations?|files|split|集|\d+))?"
    r"(?![a-z])",
    re.IGNORECASE,
)


def split_named(name: str) -> Split | None:
    """Return the side that a folder, file or cell such as 'seg_train' or 'Valid' stands for."""
    found = _SPLIT_WORD.fullmatch(re.sub(r"(?i)^seg[_-]", "", name))
    return Split(found.lastindex - 1) if found and found.lastindex else None


def splits_named(names: Iterable[str]) -> dict[str, Split]:
    """Return those of `names` that stand for sides, judged in each other's company.

    'zoo_train' is one beside 'zoo_test' or 'test', where 'steam_train' alone is not; and beside
    'validation', 'evaluation' is the test side.
    """
    families: dict[str, dict[str, Split]] = {}
    for name in names:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
        if (part := split_named(name)) is not None:
            families.setdefault("", {})[name] = part
        elif len(found := list(_SPLIT_WORD.finditer(spaced))) == 1:
            rest = re.sub(r"\d", "", _SPLIT_WORD.sub("*", spaced).casefold())
            families.setdefault(rest, {})[name] = Split((found[0].lastindex or 1) - 1)
    parts: dict[str, Split] = {}
    plain = set(families.get("", {}).values())
    for rest, family in families.items():
        sides = set(family.values())
        if not rest or len(sides) > 1 or (plain and Split.TRAIN in sides - plain):
            parts |= family
    held_out = [name for name, part in parts.items() if part == Split.VALIDATION]
    final = [name for name in held_out if "eval" in name.lower()]
    return parts | dict.fromkeys(final if final != held_out else (), Split.TEST)


class LabelSet(frozenset[str]):
    """All the labels of one picture, where there may be several. An empty one is a label too."""

    def __bool__(self) -> bool:
        return True

    def __str__(self) -> str:
        return " + ".join(sorted(self))


Labelling = str | LabelSet | None  # none for a picture that nobody has labelled


def names_in(label: Labelling) -> Collection[str]:
    """Return the classes that a row's label names."""
    return [label] if isinstance(label, str) else () if label is None else label


def renamed(label: Labelling, names: Mapping[str, str]) -> Labelling:
    """Return a row's label with each class under its new name, if it has one."""
    if isinstance(label, LabelSet):
        return LabelSet(names.get(each, each) for each in label)
    return label and names.get(label, label)


class Row(NamedTuple):
    """One picture, as a reader finds it."""

    picture: Picture
    label: Labelling
    part: Split = Split.TRAIN
    group: str = ""


@dataclass(frozen=True)
class ImageSet:
    """Pictures with a class, a side of the split and perhaps a group each."""

    name: str
    form: str  # how the source was understood, such as "class folders"
    classes: list[str]
    pictures: list[Picture]
    labels: np.ndarray
    splits: np.ndarray
    groups: np.ndarray  # a number for each of the user's groups; -1 for none
    unlabelled: Sequence[Picture] = ()  # the source's other pictures
    label_type: str = "str"  # or "int", "float" or "bool", for labels from Python
    # Where a picture may have several labels: whether it has each class. `labels` is then each
    # picture's rarest class, by which splits and samples keep every class.
    matrix: np.ndarray | None = None

    @classmethod
    def of(cls, name: str, form: str, rows: Sequence[Row], order: Sequence[str] = ()) -> "ImageSet":
        """Number the classes, by `order` where the source gives one and else by name."""
        unlabelled = [row.picture for row in rows if row.label is None]
        rows = [row for row in rows if row.label is not None]
        if not any(len(names_in(row.label)) for row in rows):
            raise InputError(f"{name} holds no labelled pictures. Put them in a folder a class.")
        given = {row.label for row in rows}
        spelling = {
            label: same_spelling(label) for label in {n for label in given for n in names_in(label)}
        }
        present = set(spelling.values())
        check_class_count(name, len(present))
        ordered = [c for c in dict.fromkeys(map(same_spelling, order)) if c in present]
        classes = ordered + _sorted_classes(present - set(ordered))
        number = {label: at for at, label in enumerate(classes)}
        groups = {group: at for at, group in enumerate(sorted({r.group for r in rows} - {""}))}
        matrix = None
        if any(isinstance(label, LabelSet) for label in given):
            matrix = np.zeros((len(rows), len(classes)), bool)
            for ticks, row in zip(matrix, rows, strict=True):
                ticks[[number[spelling[each]] for each in names_in(row.label)]] = True
            labels = _rarest(matrix)
        else:
            labels = np.array([number[spelling[str(row.label)]] for row in rows])
        return cls(
            name,
            form,
            classes,
            [row.picture for row in rows],
            labels,
            np.array([row.part for row in rows], np.int8),
            np.array([groups.get(row.group, -1) for row in rows]),
            unlabelled,
            matrix=matrix,
        )

    def __len__(self) -> int:
        return len(self.pictures)

    @property
    def names(self) -> list[str]:
        """Each picture's name."""
        return [picture.name for picture in self.pictures]

    @property
    def title(self) -> str:
        """The source's short name. photos/train is 'photos'."""
        path = PurePath(self.name)
        return path.name if split_named(path.stem) is None else path.parent.name or path.name

    @property
    def truth(self) -> np.ndarray:
        """What a Task learns: each picture's class, or its row of the matrix."""
        return self.labels if self.matrix is None else self.matrix

    @property
    def is_split(self) -> bool:
        """Whether any pictures are held out."""
        return bool(self.splits.any())

    def where(self, part: Split) -> np.ndarray:
        """Return the positions of one side's pictures."""
        return np.flatnonzero(self.splits == part)

    def last_split(self) -> Split:
        """Return the side to report on: test, or else validation, or else all there is."""
        return Split(self.splits.max())

    def counts(self, part: Split) -> np.ndarray:
        """Return one side's number of pictures in each class."""
        if self.matrix is not None:
            return np.asarray(self.matrix[self.splits == part].sum(0))
        return np.bincount(self.labels[self.splits == part], minlength=len(self.classes))

    def take(self, positions: np.ndarray) -> "ImageSet":
        """Return some of the pictures, with the same classes."""
        return replace(
            self,
            pictures=[self.pictures[at] for at in positions],
            labels=self.labels[positions],
            splits=self.splits[positions],
            groups=self.groups[positions],
            matrix=None if self.matrix is None else self.matrix[positions],
        )

    def with_classes(self, classes: Sequence[str], whose: str) -> "ImageSet":
        """Renumber the labels by name, so that a missing class shifts nothing."""
        number = {name: at for at, name in enumerate(classes)}
        sizes = np.sum([self.counts(part) for part in Split], axis=0)
        used = [c for c, size in zip(self.classes, sizes, strict=True) if size]
        if unknown := [f"'{name}'" for name in used if name not in number]:
            raise InputError(
                f"{self.name} has the class {some(unknown)}, which is not among {whose} "
                f"({some(classes, 8)}). Rename or remove it, or train with pictures of it."
            )
        renumbered = np.array([number.get(name, -1) for name in self.classes])
        if self.matrix is None:
            return replace(self, classes=list(classes), labels=renumbered[self.labels])
        matrix = np.zeros((len(self), len(classes)), bool)
        matrix[:, renumbered[renumbered >= 0]] = self.matrix[:, renumbered >= 0]
        return replace(self, classes=list(classes), labels=_rarest(matrix), matrix=matrix)

    def describe(self) -> str:
        """Say in one line how the source was understood."""
        text = (
            f"{self.name}: {self.form}, {count(len(self), 'picture')} in "
            f"{count(len(self.classes), 'class', 'classes')} ({some(self.classes, 7)})"
        )
        if self.matrix is not None:
            text += f", {self.matrix.sum(1).mean():.1f} labels a picture"
        if self.groups.max() >= 0:
            text += f" and {count(len(np.unique(self.groups[self.groups >= 0])), 'group')}"
        if self.unlabelled:
            text += f", and {len(self.unlabelled):,} more with no label"
        return text + (f"; its own split of {self.describe_split()}." if self.is_split else ".")

    def describe_split(self) -> str:
        """Return, say, '659 train + 98 validation'."""
        sizes = {part.name.lower(): len(self.where(part)) for part in Split}
        return " + ".join(f"{size:,} {name}" for name, size in sizes.items() if size)


def same_spelling(name: str) -> str:
    """Compose accents, which macOS stores apart, so that names match between machines."""
    return unicodedata.normalize("NFC", name)


def check_class_count(name: str, classes: int) -> None:
    """Refuse more classes than the limit."""
    if classes > limits.CLASSES:
        raise InputError(
            f"{name} has {classes:,} classes and the limit is {limits.CLASSES:,}. "
            "Check that its labels are classes and not, say, one name a picture."
        )


def _rarest(matrix: np.ndarray) -> np.ndarray:
    """A picture with no label goes with the commonest class."""
    order = np.argsort(matrix.sum(0), kind="stable")
    return np.where(matrix.any(1), order[matrix[:, order].argmax(1)], order[-1])


def _sorted_classes(names: Iterable[str]) -> list[str]:
    return sorted(
        names, key=lambda n: (0, int(n), n) if n.isdecimal() and len(n) < 20 else (1, 0, n)
    )
