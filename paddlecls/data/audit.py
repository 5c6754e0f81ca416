"""What is wrong with a set of pictures. `paddlecls check` prints it, and every report holds it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from paddlecls.console import count
from paddlecls.data.imageset import Split
from paddlecls.data.scan import Scan
from paddlecls.data.splits import find_bursts, members_of

_IMBALANCE = 5


@dataclass(frozen=True)
class Audit:
    """The findings. Each entry of a list of lists is one set of files."""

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

    def as_dict(self) -> dict[str, Any]:
        """Return everything as plain values."""
        return asdict(self)

    def findings(self) -> list[tuple[str, list[str]]]:
        """Return a sentence for each kind of problem, with the files concerned."""
        found = []
        if self.unreadable:
            files = [f"{entry['file']}: {entry['reason']}" for entry in self.unreadable]
            found.append((f"{count(len(files), 'file')} cannot be read.", files))
        for sets, noun, rest in (
            (self.label_conflicts, "picture", "under two labels. Keep the right one."),
            (self.leaks, "picture", "on two sides of the split, which flatters the accuracy."),
            (
                self.group_leaks,
                "group",
                "on two sides of the split, which may flatter the accuracy.",
            ),
            (self.duplicates, "picture", "with exact duplicates."),
            (self.near_duplicates, "picture", "with resized or recompressed copies."),
        ):
            if sets:
                found.append(
                    (f"{count(len(sets), noun)} {rest}", [" = ".join(files[:6]) for files in sets])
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


def audit(seen: Scan, copies: np.ndarray) -> Audit:
    """Gather the findings from a survey and the copies found in it."""
    images, facts = seen.images, seen.facts
    exact = np.unique(facts["digest"], return_inverse=True)[1]
    bursts = find_bursts(facts)

    def sets(numbers: np.ndarray, differing_in: np.ndarray | None = None) -> list[list[str]]:
        _, member, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
        shared = np.flatnonzero((sizes[member] > 1) & (numbers >= 0))
        found = (shared[members] for members in members_of(numbers[shared]))
        kept = (rows for rows in found if differing_in is None or np.ptp(differing_in[rows]))
        return sorted([images.pictures[row].name for row in rows] for rows in kept)

    sides = {part.name.lower(): images.counts(part) for part in Split if len(images.where(part))}
    totals = np.bincount(images.labels)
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
        unreadable=[{"file": error.name, "reason": error.reason} for error in seen.unreadable],
        duplicates=sets(exact),
        near_duplicates=sets(copies, exact),
        label_conflicts=sets(copies, images.labels),
        leaks=sets(copies, images.splits),
        group_leaks=sets(images.groups, images.splits) + sets(bursts, images.splits),
    )
