"""Everything that a report shows, gathered once."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from paddlecls.config import Config
from paddlecls.data.audit import Audit
from paddlecls.data.decoding import Picture
from paddlecls.data.splits import spread_sample
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Predictions
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.explain import heat_map
from paddlecls.parallel import ordered_map
from paddlecls.report.charts import FeatureMap
from paddlecls.report.galleries import SIDE, Shown, thumbnail

MOST_LISTED = 18
MOST_IN_MATRIX = 20
_MOST_HEAT_MAPS = 6


@dataclass(frozen=True)
class Findings:
    """One evaluation in context. The last fields exist only for a training run."""

    model: Classifier
    evaluation: Evaluation
    honest: Predictions  # where wrong labels are looked for; it may reach beyond the evaluation
    pictures: dict[str, Picture]  # by name
    audit: Audit
    feature_map: FeatureMap
    wants_heat_maps: bool
    config: Config | None = None
    trained_counts: np.ndarray | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    candidates: list[dict[str, Any]] = field(default_factory=list)
    _thumbnails: dict[str, Image.Image] = field(default_factory=dict)

    @property
    def caption(self) -> str:
        """Two lines that name the model and the data."""
        evaluation = self.evaluation
        return f"Model: {evaluation.model}\nData: {evaluation.data} ({evaluation.basis})"

    @cached_property
    def matrix_classes(self) -> list[int]:
        """Every class, or if there are many, those most often confused."""
        everyone = range(len(self.model.classes))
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
        scored = self.evaluation.scored
        rows = scored.mistakes()[: _MOST_HEAT_MAPS if self.wants_heat_maps else 0]
        maps = (heat_map(self.model, self.pictures[scored.names[row]], 2 * SIDE) for row in rows)
        return [
            each._replace(image=image)
            for each, image in zip(self.shown(scored, rows), maps, strict=True)
        ]

    def samples(self, count: int) -> list[Shown]:
        """Return pictures from every class in turn."""
        scored = self.evaluation.scored
        return self.shown(scored, spread_sample(scored.labels, count))

    def shown(self, scored: Predictions, rows: np.ndarray) -> list[Shown]:
        """Return those rows with their pictures."""
        new = [name for row in rows if (name := scored.names[row]) not in self._thumbnails]
        self._thumbnails.update(
            zip(new, ordered_map(thumbnail, [self.pictures[name] for name in new]), strict=True)
        )
        return [
            Shown(
                self._thumbnails[scored.names[row]],
                self.short(scored.names[row]),
                [
                    (scored.classes[i], float(p))
                    for i, p in zip(scored.top_ids[row], scored.top_scores[row], strict=True)
                ],
                scored.classes[scored.labels[row]],
                bool(scored.unfamiliar[row]),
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
