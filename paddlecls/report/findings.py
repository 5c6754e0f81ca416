"""Everything that a report shows, gathered once."""

import os
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from PIL import Image

from paddlecls.config import Config
from paddlecls.data.audit import Audit, audit
from paddlecls.data.decoding import Picture
from paddlecls.data.imageset import Split
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.splits import spread_sample
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Predictions
from paddlecls.evaluation.scoring import FeatureSample
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.explain import heat_map
from paddlecls.parallel import ordered_map
from paddlecls.report.charts import FeatureMap
from paddlecls.report.galleries import SIDE, Shown, thumbnail

MOST_LISTED = 18
MOST_IN_MATRIX = 20
_MOST_HEAT_MAPS = 6


@dataclass(frozen=True, kw_only=True)
class Findings:
    """One evaluation in context. The fields with defaults exist only for a training run."""

    model: Classifier
    evaluation: Evaluation
    data: ScannedSet
    sample: FeatureSample
    wants_heat_maps: bool
    config: Config | None = None
    held_out: Predictions | None = None  # it may reach beyond the evaluation
    history: list[dict[str, float]] = field(default_factory=list)
    candidates: list[dict[str, Any]] = field(default_factory=list)
    _thumbnails: dict[str, Image.Image] = field(default_factory=dict)

    @property
    def checked(self) -> Predictions:
        """The predictions among which wrong labels are looked for."""
        return self.held_out or self.evaluation.predictions

    @cached_property
    def pictures(self) -> dict[str, Picture]:
        """The pictures, by name."""
        return {picture.name: picture for picture in self.data.images.pictures}

    @cached_property
    def audit(self) -> Audit:
        """What is wrong with the pictures."""
        return audit(self.data)

    @cached_property
    def feature_map(self) -> FeatureMap:
        """Some pictures' features, along their first principal components."""
        return FeatureMap.of(*self.sample)

    @cached_property
    def trained_counts(self) -> np.ndarray | None:
        """Each class's number of training pictures."""
        return self.data.images.counts(Split.TRAIN) if self.config else None

    @property
    def caption(self) -> str:
        """Two lines that name the model and the data."""
        evaluation = self.evaluation
        return f"Model: {evaluation.model}\nData: {evaluation.data} ({evaluation.basis})"

    @cached_property
    def matrix_classes(self) -> list[int]:
        """Every class, or if there are many, those most often confused."""
        everyone = range(len(self.model.card.classes))
        confused = [label for a, b, _ in self.evaluation.mix_ups for label in (a, b)]
        return sorted(list(dict.fromkeys([*confused, *everyone]))[:MOST_IN_MATRIX])

    @cached_property
    def matrix(self) -> np.ndarray:
        """The confusion matrix among `matrix_classes`."""
        counts = {(a, b): n for a, b, n in self.evaluation.confusions}
        return np.array(
            [[counts.get((a, b), 0) for b in self.matrix_classes] for a in self.matrix_classes]
        )

    @cached_property
    def heat_maps(self) -> list[Shown]:
        """The most confident mistakes, glowing where the wrong guess came from."""
        predictions = self.evaluation.predictions
        rows = predictions.mistakes()[: _MOST_HEAT_MAPS if self.wants_heat_maps else 0]
        maps = (
            heat_map(self.model, self.pictures[predictions.names[row]], 2 * SIDE) for row in rows
        )
        return [
            each._replace(image=image)
            for each, image in zip(self.shown(predictions, rows), maps, strict=True)
        ]

    def samples(self, count: int) -> list[Shown]:
        """Return pictures from every class in turn."""
        predictions = self.evaluation.predictions
        return self.shown(
            predictions,
            spread_sample(
                np.unique(predictions.labels, axis=0, return_inverse=True)[1].ravel(), count
            ),
        )

    def shown(self, predictions: Predictions, rows: np.ndarray) -> list[Shown]:
        """Return those rows with their pictures."""
        new = [name for row in rows if (name := predictions.names[row]) not in self._thumbnails]
        self._thumbnails.update(
            zip(
                new,
                ordered_map(
                    partial(thumbnail, levels=self.data.scan.levels),
                    [self.pictures[name] for name in new],
                ),
                strict=True,
            )
        )
        return [
            Shown(
                self._thumbnails[predictions.names[row]],
                self.short(predictions.names[row]),
                [
                    (predictions.classes[i], float(p))
                    for i, p in zip(
                        predictions.top_ids[row], predictions.top_scores[row], strict=True
                    )
                ],
                predictions.named(predictions.labels[row]),
                bool(predictions.unfamiliar[row]),
                (
                    predictions.named(predictions.answers[row]),
                    float(predictions.answer_scores[row]),
                ),
            )
            for row in rows
        ]

    def short(self, text: str) -> str:
        """Drop the folders that all the pictures share."""
        return text.replace(self._shared_folder, "")

    @cached_property
    def _shared_folder(self) -> str:
        shared = os.path.commonprefix(list(self.pictures))
        return shared[: shared.rfind(os.sep) + 1] if shared.count(os.sep) > 1 else "\0"
