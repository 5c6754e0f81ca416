"""Starting from a run's model, which has already learnt from pictures that must not score it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from paddlecls.arrays import concatenated
from paddlecls.config import Config
from paddlecls.console import count, notice
from paddlecls.data.fingerprints import Fingerprints, Role
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.splits import hold_out
from paddlecls.errors import InputError
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.io import read_model
from paddlecls.models.weights import saved_model
from paddlecls.training.trainer import Fit

_USUAL_SHARE = 0.15


def trained_on(fingerprints: Fingerprints, data: ScannedSet) -> np.ndarray:
    """Tell which pictures trained a model, themselves or through a copy."""
    return np.isin(data.copies, data.copies[fingerprints.roles(data) == Role.TRAINED])


@dataclass(frozen=True)
class Start:
    """What the model in `model.weights` has seen. Published weights have seen nothing."""

    config: Config
    seen: Fingerprints | None = None

    @classmethod
    def of(cls, config: Config) -> "Start":
        """Look at the recipe's starting weights."""
        saved = saved_model(Path(config.model.weights)) if config.model.weights else None
        if not saved:
            return cls(config)
        architecture = saved[1]["architecture"]
        if architecture["kind"] == "probe" and "weights" not in architecture:
            return cls(config)  # only its backbone is taken, and that never learnt
        return cls(config, read_model(saved[0], "cpu").fingerprints)

    def resplit(self, data: ScannedSet, has_own_split: bool) -> ScannedSet:
        """Hold out only pictures that the starting model did not train on."""
        if not self.seen or not (is_seen := trained_on(self.seen, data)).any():
            return data
        images, origin = data.images, self.config.model.weights
        if images.is_split and not images.splits[is_seen].any():
            return data
        splits = np.where(is_seen, Split.TRAIN, images.splits * has_own_split).astype(np.int8)
        resplit = replace(images, splits=splits)
        if not resplit.is_split:
            wanted = int(np.count_nonzero(images.splits)) or _USUAL_SHARE * len(images)
            resplit = self._held_out(resplit, data.groups, is_seen, wanted)
        if not resplit.is_split:
            raise InputError(
                f"These pictures trained {origin}, so none could score a model that starts from "
                "it. Add pictures that it held out or never saw."
            )
        notice(
            f"{count(int(is_seen.sum()), 'picture')} trained {origin} and can't be held out, "
            f"so the split is {resplit.describe_split()}."
        )
        return replace(data, images=resplit)

    def remembered(self, fit: Fit) -> Fit:
        """Add the starting model's pictures to those that the new one is known to have seen."""
        parts = fit.model.parts
        if not (self.seen and parts.fingerprints):
            return fit
        joined = Fingerprints(*concatenated([self.seen, parts.fingerprints]))
        both = Fingerprints(
            *_once_each(joined.digests, joined.digest_roles),
            *_once_each(joined.sketches, joined.sketch_roles, joined.sketch_labels),
        )
        model = Classifier(replace(parts, fingerprints=both), evaluation=fit.evaluation)
        return replace(fit, model=model)

    def _held_out(
        self, images: ImageSet, groups: np.ndarray, is_seen: np.ndarray, wanted: float
    ) -> ImageSet:
        is_free = ~np.isin(groups, groups[is_seen])
        splits, free = images.splits.copy(), np.flatnonzero(is_free)
        if len(free) <= 2 * wanted and np.isin(images.labels[free], images.labels[~is_free]).all():
            splits[free] = Split.VALIDATION
        elif len(free):
            share = min(0.5, wanted / len(free))
            splits[free] = hold_out(images.take(free), groups[free], share, self.config.seed).splits
        return replace(images, splits=splits)


def _once_each(marks: np.ndarray, roles: np.ndarray, *more: np.ndarray) -> list[np.ndarray]:
    """Keep each mark once, with the greatest of its roles."""
    order = np.argsort(-roles.astype(int), kind="stable")
    kept = order[np.unique(marks[order], axis=0, return_index=True)[1]]
    return [each[kept] for each in (marks, roles, *more)]
