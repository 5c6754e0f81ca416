"""The one path from a model's outputs to its figures, for training and for `eval` alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from paddlecls.console import count, progress
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.splits import spread_sample
from paddlecls.errors import some
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Origin, Outputs, Predictions
from paddlecls.evaluation.proportions import Proportion
from paddlecls.parallel import spans

_MOST_MAPPED = 400
_ROWS_AT_ONCE = 256
_FEWEST_FOR_A_FIGURE = 10


class FeatureSample(NamedTuple):
    """Some pictures of each class, for the report's map."""

    labels: np.ndarray
    features: np.ndarray


def predict_rows(
    kind: type[Predictions],
    data: ScannedSet,
    rows: np.ndarray,
    outputs: Callable[[np.ndarray], Outputs],
    origin: Origin,
) -> tuple[Predictions, FeatureSample]:
    """Gather the `outputs` for some pictures of a set."""
    images = data.images
    sample, features = rows[spread_sample(images.labels[rows], _MOST_MAPPED)], []

    def batches() -> Iterator[Outputs]:
        with progress("Scoring", len(rows)) as advance:
            for span in spans(len(rows), _ROWS_AT_ONCE):
                yield (batch := outputs(rows[span]))
                features.append(batch.features[np.isin(rows[span], sample)])
                advance(span.stop - span.start)

    predictions = kind.of(
        batches(),
        images.truth[rows],
        classes=images.classes,
        origin=origin,
        names=[images.pictures[row].name for row in rows],
        groups=data.groups[rows],
    )
    return predictions, FeatureSample(images.labels[sample], np.concatenate(features))


def evaluate(
    kind: type[Evaluation],
    predictions: Predictions,
    data: ScannedSet,
    model: str,
    thresholds: dict[str, float],
    notes: Sequence[str],
    helped: Mapping[str, np.ndarray],
    other_scenes: Proportion | None = None,
    seen: int = 0,
) -> Evaluation:
    """Put the figures together with all that qualifies them.

    `helped` marks, under a few words for each cause, the pictures that a training picture gives
    away. `other_scenes` is the accuracy without such help, where it was measured in another way.
    """
    right, groups = predictions.right, predictions.groups
    plain, caveats = Proportion.of(right, groups), []
    if unscored := [
        name for at, name in enumerate(predictions.classes) if not predictions.has(at)[0].any()
    ]:
        caveats.append(
            f"{some(map(repr, unscored), 8)} can't be scored: none of these pictures shows it. "
            "Add pictures of it, from other groups."
        )
    if data.scan.unreadable:
        caveats.append(f"{count(len(data.scan.unreadable), 'unreadable file')} left out.")
    unaided = np.ones(len(right), bool)
    for cause, is_helped in helped.items():
        if newly := np.count_nonzero(is_helped & unaided):
            unaided &= ~is_helped
            rest = Proportion.of(right[unaided], groups[unaided])
            caveats.append(
                f"{newly:,} of these pictures {'has' if newly == 1 else 'have'} {cause} among the "
                "training pictures. "
                + (
                    f"Without them the accuracy is {rest}."
                    if rest.total
                    else "No others are left, so the figures say nothing of other scenes. "
                    "If these are copies of training pictures, they say nothing at all."
                )
            )
            if rest.total >= _FEWEST_FOR_A_FIGURE and (other_scenes is None or rest < other_scenes):
                other_scenes = rest
    if other_scenes is not None and other_scenes.high >= plain.low:  # it may differ by chance alone
        other_scenes = None
    return kind(
        predictions, model, data.images.name, thresholds, [*caveats, *notes], seen, other_scenes
    )
