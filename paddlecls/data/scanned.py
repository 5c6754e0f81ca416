"""A source's readable pictures, with what ties them together. Training, eval and check share it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paddlecls.config import DataConfig
from paddlecls.data.duplicates import find_copies
from paddlecls.data.groups import find_bursts, joined
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.levels import KINDS, Levels
from paddlecls.data.scan import Scan, scan
from paddlecls.data.transforms import Preprocess


@dataclass(frozen=True)
class ScannedSet:
    """One row a picture, in every field."""

    images: ImageSet
    scan: Scan
    copies: np.ndarray
    bursts: np.ndarray
    groups: np.ndarray  # pictures that share a number are never parted, and are not independent

    @classmethod
    def of(
        cls,
        images: ImageSet,
        options: DataConfig,
        preprocesses: Sequence[Preprocess] = (),
        levels: Levels | None = None,
        one_pass: bool = False,
    ) -> "ScannedSet":
        """Decode every picture, and find copies and bursts. Broken ones are named and left out."""
        if options.levels:
            levels = dict.fromkeys(KINDS, options.levels)
        seen = scan(images.pictures, preprocesses, levels, images.splits == Split.TRAIN, one_pass)
        seen.name_unreadable()
        images = images.take(seen.readable)
        ties = {
            "copies": find_copies(seen),
            "bursts": find_bursts(seen, images.labels, images.groups),
        }
        groups = joined(images.groups, *(ties[name] for name in options.keep_together))
        return cls(images, seen, ties["copies"], ties["bursts"], groups)

    @property
    def digest(self) -> str:
        """A digest that changes with any picture, label or split."""
        images = self.images
        arrays = (
            self.scan.facts["digest"],
            images.truth.astype("<i8" if images.truth.ndim == 1 else bool),
            images.splits,
        )
        classes = "\0".join(images.classes).encode(errors="replace")
        return hashlib.sha256(b"".join(each.tobytes() for each in arrays) + classes).hexdigest()
