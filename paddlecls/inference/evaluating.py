"""Scoring a model on labelled pictures, never passing its training files off as unseen."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from paddlecls.config import DataConfig
from paddlecls.console import count, notice, progress
from paddlecls.data.audit import Audit, audit
from paddlecls.data.decoding import Picture
from paddlecls.data.duplicates import find_copies
from paddlecls.data.readers.sources import read_source
from paddlecls.data.scan import name_unreadable, scan
from paddlecls.data.splits import spread_sample, units
from paddlecls.data.stores import PixelStore
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Outputs, Predictions
from paddlecls.inference.card import CHOSE_THE_EPOCH, among
from paddlecls.parallel import spans

if TYPE_CHECKING:
    from paddlecls.inference.classifier import Classifier

MOST_MAPPED = 400  # pictures on a report's map of features


class Evaluated(NamedTuple):
    """An evaluation, with what a report needs besides."""

    evaluation: Evaluation
    pictures: list[Picture]
    audit: Audit
    sample: np.ndarray  # some rows from each class, in order
    sample_features: np.ndarray


def evaluate_source(
    model: "Classifier", options: DataConfig, source: Any = None, labels: Any = None
) -> Evaluated:
    """Score a source, or the held-out side of one that is split."""
    images = read_source(options, source, labels, known=model.classes)
    notice(images.describe())
    basis = f"{images.last_split().name.lower()} pictures" if images.is_split else "unseen pictures"
    images = images.take(images.where(images.last_split())).with_classes(
        model.classes, "the model's classes"
    )
    store = PixelStore(model.card.preprocess, len(images), may_use_disk=False)
    seen = scan(images, [store])
    name_unreadable(seen.unreadable, len(seen.images))
    images, copies = seen.images, find_copies(seen.facts, seen.thumbnails)

    notes = (
        [f"{count(len(seen.unreadable), 'unreadable file')} left out."] if seen.unreadable else []
    )
    trained = among(seen.facts["digest"], model.card.trained_digests)
    if trained.all():
        basis, rows = "training pictures", np.arange(len(images))
        notes.append(
            "Every one of these pictures trained the model, so these figures say nothing of new "
            "pictures. For an honest figure, run eval on the run with no source."
        )
    else:
        rows = np.flatnonzero(~np.isin(copies, copies[trained]))
        if not len(rows):
            rows = np.flatnonzero(~trained)
            notes.append(
                "All the pictures scored are resized or recompressed copies of training pictures."
            )
        if trained.any():
            notes.append(
                f"Left out {count(len(images) - len(rows), 'picture')} that trained the model."
            )
    if among(seen.facts["digest"], model.card.choosing_digests).any():
        notes.append(CHOSE_THE_EPOCH)
    pictures = [images.pictures[row] for row in rows]
    sample, features = spread_sample(images.labels[rows], MOST_MAPPED), []

    def outputs() -> Iterator[Outputs]:
        model.backend.expect(len(pictures))
        with progress("Predicting", len(pictures)) as advance:
            for span in spans(len(pictures), 2 * model.backend.batch_size):
                found = model.outputs(store.get(pictures[span]))
                features.append(found.features[np.isin(np.arange(span.start, span.stop), sample)])
                yield found
                advance(span.stop - span.start)

    scored = Predictions.of(
        model.classes,
        [picture.name for picture in pictures],
        images.labels[rows],
        units(images, seen.facts, copies, options)[rows],
        outputs(),
        model.card.thresholds_by_id,
    )
    evaluation = Evaluation(
        scored, model.title, images.name, basis, model.card.thresholds, notes, int(trained.sum())
    )
    return Evaluated(evaluation, pictures, audit(seen, copies), sample, np.concatenate(features))
