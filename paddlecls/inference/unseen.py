"""Which pictures of a source may score a model: never those that it learnt from, if others can."""

from typing import Any, NamedTuple

import numpy as np

from paddlecls.config import DataConfig
from paddlecls.console import count, notice, warn
from paddlecls.data.fingerprints import Fingerprints, Role
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.readers.sources import read_source
from paddlecls.data.scanned import ScannedSet
from paddlecls.errors import InputError
from paddlecls.evaluation.predictions import Origin
from paddlecls.inference.card import Card
from paddlecls.tasks import task_of

TUNED_NOTE = (
    "These pictures also chose the epoch, the calibration or a threshold, "
    "so the figures are a little high."
)


class Unseen(NamedTuple):
    """The rows to score, and what must be said of them."""

    rows: np.ndarray
    origin: Origin
    notes: list[str]
    look_alikes: np.ndarray  # for each of the rows
    trained: int  # how many pictures of the source trained the model


def read_for(card: Card, options: DataConfig, source: Any, labels: Any = None) -> ScannedSet:
    """Read a labelled source for a model: all of it, or the last split of one that has several."""
    options = options.model_copy(update=card.task.reading)
    images: ImageSet = read_source(options, source, labels, known=card.classes)
    notice(images.describe())
    if type(task_of(images)) is not type(card.task):
        raise InputError(
            f"{images.name} has several labels a picture, and this model gives one. "
            "Keep one label for each, or train on these."
        )
    images = images.take(images.where(images.last_split()))
    images = images.with_classes(card.classes, "the model's classes")
    options = options.model_copy(update={"levels": None})  # the model's own always hold
    return ScannedSet.of(images, options, [card.preprocess], card.preprocess.levels, one_pass=True)


def read_with_groups_of(
    run_group: int | str | None, card: Card, options: DataConfig, source: Any, labels: Any = None
) -> ScannedSet:
    """Read a source with the groups by which the model was trained, if it has such groups."""
    if run_group is not None:
        try:
            return read_for(card, options.model_copy(update={"group": run_group}), source, labels)
        except InputError:
            data = read_for(card, options, source, labels)
            warn(
                f"The model was trained with data.group={run_group}, which these pictures lack. "
                "If they come in groups too, the intervals are too narrow: add -o data.group=…"
            )
            return data
    return read_for(card, options, source, labels)


def find_unseen(data: ScannedSet, fingerprints: Fingerprints | None) -> Unseen:
    """Choose the pictures that did the least for the model."""
    split = data.images.last_split()
    origin = Origin.UNSEEN if split == Split.TRAIN else Origin[split.name]
    if fingerprints is None:
        note = "This export is too large to list its training pictures, so none was left out."
        return Unseen(
            np.arange(len(data.images)), origin, [note], np.zeros(len(data.images), bool), 0
        )
    roles = np.zeros(data.copies.max() + 1, np.uint8)
    np.maximum.at(roles, data.copies, fingerprints.roles(data))
    roles = roles[data.copies]
    rows, notes = np.flatnonzero(roles == roles.min()), []
    for role, deed in ((Role.TRAINED, "trained"), (Role.TUNED, "tuned")):
        if role > roles.min() and (left_out := int(np.sum(roles == role))):
            notes.append(
                f"Left out {count(left_out, 'picture')} that {deed} the model, or copies of such."
            )
    found = Unseen(
        rows, origin, notes, np.zeros(len(rows), bool), int(np.sum(roles == Role.TRAINED))
    )
    if roles.min() == Role.TRAINED:
        notes.append(
            "Every one of these pictures trained the model, so these figures say nothing of new "
            "pictures. For an honest figure, run eval on the run with no source."
        )
        return found._replace(origin=Origin.TRAINING)
    if roles.min() == Role.TUNED:
        notes.insert(0, TUNED_NOTE)
        found = found._replace(origin=Origin.VALIDATION)
    return found._replace(look_alikes=fingerprints.look_alikes(data.scan, rows))
