"""From a source to pictures that are read, checked and split."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from paddlecls.config import Config
from paddlecls.console import count, notice
from paddlecls.data.audit import Audit, audit
from paddlecls.data.duplicates import find_copies
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.scan import name_unreadable, scan
from paddlecls.data.splits import hold_out, units
from paddlecls.data.stores import PixelStore
from paddlecls.data.transforms import Preprocess
from paddlecls.errors import InputError, some, suggest

DEFAULT_HOLD_OUT = 0.15


@dataclass(frozen=True)
class Prepared:
    """Everything a trainer needs to know of the pictures."""

    images: ImageSet
    digests: np.ndarray
    copies: np.ndarray
    units: np.ndarray  # pictures that share a number are never parted
    pixels: PixelStore  # at the network's size
    pixels_to_crop: PixelStore  # the same store, unless augment.resize asks for larger ones
    audit: Audit

    @property
    def fingerprint(self) -> str:
        """A digest that changes with any picture, label or side of the split."""
        images = self.images
        arrays = (self.digests, images.labels.astype("<i8"), images.splits)
        classes = "\0".join(images.classes).encode(errors="replace")
        return hashlib.sha256(b"".join(each.tobytes() for each in arrays) + classes).hexdigest()

    @property
    def scorable(self) -> np.ndarray:
        """For each class, whether it has two training units, so that one can be held out."""
        rows = self.images.where(Split.TRAIN)
        pairs = np.unique(np.stack([self.images.labels[rows], self.units[rows]], 1), axis=0)
        return np.bincount(pairs[:, 0], minlength=len(self.images.classes)) > 1


def trainable(images: ImageSet, config: Config) -> ImageSet:
    """Keep the classes that have training pictures, or say why training cannot start."""
    classes = [
        name for name, size in zip(images.classes, images.counts(Split.TRAIN), strict=True) if size
    ]
    if not classes:
        raise InputError(f"{images.name} has no training pictures. Add a 'train' folder or list.")
    if len(classes) < 2:
        raise InputError(
            f"{images.name} has only one class to train on, '{classes[0]}'. "
            "A classifier needs two or more."
        )
    for name in config.decision.recall.keys() - set(classes):
        raise InputError(f"decision.recall: there is no class '{name}'. {suggest(name, classes)}")
    return images.with_classes(classes, "the training classes")


def prepare(images: ImageSet, config: Config) -> Prepared:
    """Decode every picture once, find copies and bursts, and split."""
    preprocess = Preprocess.scaled(config.input_size, config.data.scaling)
    stores = [PixelStore(preprocess, len(images), may_use_disk=not config.has_fixed_features)]
    if height := config.augment.resize:
        larger = (height, round(height * preprocess.size[1] / preprocess.size[0]))
        stores.append(PixelStore(replace(preprocess, size=larger), len(images)))
    seen = scan(images, stores, cached=config.uses_probe)
    name_unreadable(seen.unreadable, len(seen.images))
    copies = find_copies(seen.facts, seen.thumbnails)
    images = trainable(seen.images, config)
    unit_of = units(images, seen.facts, copies, config.data)
    findings = audit(seen, copies)
    if findings.bursts and "bursts" in config.data.keep_together:
        notice(f"EXIF times show {count(findings.bursts, 'burst')}; each is kept together.")
    if conflicts := findings.label_conflicts:
        notice(
            f"{count(len(conflicts), 'picture')} under two labels: "
            f"{some(' = '.join(files[:3]) for files in conflicts)}."
        )
    return Prepared(
        _split(images, unit_of, config),
        seen.facts["digest"],
        copies,
        unit_of,
        stores[0],
        stores[-1],
        findings,
    )


def _split(images: ImageSet, unit_of: np.ndarray, config: Config) -> ImageSet:
    share, train = config.data.split, config.train
    needs_validation = not config.uses_probe and bool(
        train.calibrate or train.patience or config.decision.recall
    )
    if len(images.where(Split.VALIDATION)):
        return images
    if share == "auto" and config.uses_probe:
        return images
    if isinstance(share, str) and images.is_split and not needs_validation:
        return images
    share = DEFAULT_HOLD_OUT if share == "auto" else share
    images = hold_out(images, unit_of, share, config.seed)
    how = (
        "one in eight of each class" if share == "tutorial" else f"about {share:.0%} of each class"
    )
    notice(f"Held out {how}: {images.describe_split()}.")
    return images
