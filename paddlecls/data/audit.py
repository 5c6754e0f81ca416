"""What is wrong with a set of pictures. `paddlecls check` prints it, and every report holds it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from paddlecls.console import count
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.splits import members_of
from paddlecls.errors import InputError, some

_IMBALANCE = 5


@dataclass(frozen=True)
class Audit:
    """What `check` found. Each entry of a list of lists is one set of files."""

    source: str
    understood_as: str
    count: int
    classes: dict[str, dict[str, int]]
    sizes: dict[str, list[int]]  # width and height
    imbalance: float  # the largest class over the smallest
    bursts: int
    unreadable: list[dict[str, str]]
    duplicates: list[list[str]]
    near_duplicates: list[list[str]]
    label_conflicts: list[list[str]]
    leaks: list[list[str]]
    group_leaks: list[list[str]]
    unlabelled: int
    refusal: str | None  # why `train` would not start

    def as_dict(self) -> dict[str, Any]:
        """Return everything as plain values."""
        return asdict(self)

    def serious(self) -> list[tuple[str, list[str]]]:
        """Return the findings that make a model or its figures wrong."""
        return _described(
            (self.label_conflicts, "picture", "under two labels. Keep the right one."),
            (self.leaks, "picture", "in two splits, which flatters the accuracy."),
            (self.group_leaks, "group", "in two splits, which may flatter the accuracy."),
        )

    def findings(self) -> list[tuple[str, list[str]]]:
        """Return a sentence for each kind of problem, with the files concerned."""
        found: list[tuple[str, list[str]]] = [(self.refusal, [])] if self.refusal else []
        if self.unreadable:
            files = [f"{entry['file']}: {entry['reason']}" for entry in self.unreadable]
            found.append((f"{count(len(files), 'file')} cannot be read.", files))
        found += self.serious() + _described(
            (self.duplicates, "picture", "with exact duplicates."),
            (self.near_duplicates, "picture", "with resized or recompressed copies."),
        )
        if self.imbalance >= _IMBALANCE:
            smallest = min(
                self.classes, key=lambda name: sum(self.classes[name].values()) or np.inf
            )
            found.append(
                (
                    f"Imbalance: the largest class has {self.imbalance:.0f} times the pictures "
                    f"of '{smallest}'.",
                    [],
                )
            )
        if single := [name for name, sides in self.classes.items() if sum(sides.values()) == 1]:
            found.append(
                (
                    f"{count(len(single), 'class', 'classes')} with one picture, too few to score.",
                    single,
                )
            )
        return found


def _described(*kinds: tuple[list[list[str]], str, str]) -> list[tuple[str, list[str]]]:
    return [
        (f"{count(len(sets), noun)} {rest}", [" = ".join(files[:6]) for files in sets])
        for sets, noun, rest in kinds
        if sets
    ]


def check_trainable(images: ImageSet) -> ImageSet:
    """Keep the classes that have training pictures, or say why training cannot start."""
    sizes = dict(zip(images.classes, images.counts(Split.TRAIN), strict=True))
    classes = [name for name, size in sizes.items() if size]
    if not classes:
        raise InputError(f"{images.name} has no training pictures. Add a 'train' folder or list.")
    if len(classes) < 2:
        others = some(repr(name) for name, size in sizes.items() if not size)
        raise InputError(
            f"{images.name} has only one class to train on, '{classes[0]}'. A classifier needs two "
            f"or more{f': move some pictures of {others} to the training split' if others else ''}."
        )
    return images.with_classes(classes, "the training classes")


def audit(data: ScannedSet) -> Audit:
    """Gather the findings."""
    images, facts, copies, bursts = data.images, data.scan.facts, data.copies, data.bursts
    exact = np.unique(facts["digest"], return_inverse=True)[1]

    def sets(numbers: np.ndarray, differing_in: np.ndarray | None = None) -> list[list[str]]:
        _, member, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
        shared = np.flatnonzero((sizes[member] > 1) & (numbers >= 0))
        found = (shared[members] for members in members_of(numbers[shared]))
        kept = (
            rows
            for rows in found
            if differing_in is None or (differing_in[rows] != differing_in[rows[0]]).any()
        )
        return sorted([images.pictures[row].name for row in rows] for rows in kept)

    try:
        check_trainable(images)
        refusal = None
    except InputError as error:
        refusal = f"Training would stop: {error}"
    sides = {part.name.lower(): images.counts(part) for part in Split if len(images.where(part))}
    totals = np.sum(list(sides.values()), axis=0)
    by_area = facts[np.argsort(facts["width"].astype(int) * facts["height"])]
    ranks = {"smallest": 0, "median": len(facts) // 2, "largest": -1}
    return Audit(
        source=images.name,
        understood_as=images.form,
        count=len(images),
        classes={
            name: {side: int(n[at]) for side, n in sides.items()}
            for at, name in enumerate(images.classes)
        },
        sizes={
            rank: [int(by_area[at]["width"]), int(by_area[at]["height"])]
            for rank, at in ranks.items()
        },
        imbalance=float(totals.max() / totals[totals > 0].min()),
        bursts=len(sets(bursts, copies)),
        unreadable=[{"file": error.name, "reason": error.reason} for error in data.scan.unreadable],
        duplicates=sets(exact),
        near_duplicates=sets(copies, exact),
        label_conflicts=sets(copies, images.truth),
        leaks=sets(copies, images.splits),
        group_leaks=sets(images.groups, images.splits) + sets(bursts, images.splits),
        unlabelled=len(images.unlabelled),
        refusal=refusal,
    )
