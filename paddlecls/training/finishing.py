"""From a trained network to a saved model with its thresholds, and its honest figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paddlecls.config import Config
from paddlecls.console import count
from paddlecls.data.imageset import Split
from paddlecls.data.splits import spread_sample
from paddlecls.errors import some
from paddlecls.evaluation.calibration import softmax
from paddlecls.evaluation.metrics import Evaluation, share
from paddlecls.evaluation.predictions import Outputs, Predictions
from paddlecls.evaluation.thresholds import pictures_needed, recall_threshold
from paddlecls.inference.card import CHOSE_THE_EPOCH, Card, pack_digests
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.io import save_model
from paddlecls.models.scorer import Scorer
from paddlecls.parallel import spans
from paddlecls.training.preparing import Prepared
from paddlecls.training.selection import unit_rows
from paddlecls.training.trained import Trained

FALSE_UNFAMILIAR = 0.02  # the share of ordinary pictures that the mark is allowed to catch
_MOST_REFERENCES = 2000
_MOST_TO_SET_THE_MARK = 2000
_CHUNK = 2048


@dataclass(frozen=True)
class Finished:
    """The model, and what is known of it."""

    model: Classifier
    evaluation: Evaluation | None  # none where no picture could be held out
    reported: np.ndarray  # the evaluation's rows among the run's pictures
    honest: Predictions | None  # every picture with a prediction that did not learn from its label


class _Familiarity:
    """The same arithmetic as Scorer's, on embeddings that are already known."""

    def __init__(self, data: Prepared, trained: Trained) -> None:
        images = data.images
        training = images.where(Split.TRAIN)
        # A gradient-trained network must be run again for these, so it makes do with fewer.
        most = _MOST_REFERENCES if not trained.history else _MOST_REFERENCES // 8
        rows = training[spread_sample(images.labels[training], max(most, 2 * len(images.classes)))]
        embeddings = trained.outputs(rows)[1]
        self.references = unit_rows(embeddings)
        self._reference_units, self._units = data.units[rows], data.units

        unseen = trained.honest if len(trained.honest) else rows
        unseen = np.sort(np.random.default_rng(0).permutation(unseen)[:_MOST_TO_SET_THE_MARK])
        cosines = np.sort(self.of(unseen, trained.outputs(unseen)[1]))
        rank = int(FALSE_UNFAMILIAR * (len(cosines) + 1))
        self.mark = float(cosines[rank - 1] if rank else cosines[0] - 0.05)

    def of(self, rows: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        """Return each picture's cosine to the nearest reference outside its own unit."""
        cosines = unit_rows(embeddings) @ self.references.T
        cosines[self._units[rows][:, None] == self._reference_units] = -1
        return np.asarray(cosines.max(1))


def finish(data: Prepared, trained: Trained, config: Config, path: Path) -> Finished:
    """Set the unfamiliar mark and thresholds, save the model at `path`, and score it."""
    images = data.images
    familiarity = _Familiarity(data, trained)
    thresholds, notes = _thresholds(data, trained, config)
    choosing = trained.honest if trained.validation_chose_epoch else np.zeros(0, int)
    card = Card(
        description=trained.description,
        has_own_layer=trained.architecture["kind"] == "graph",
        trained_on=Path(images.name).name,
        classes=images.classes,
        preprocess=data.pixels.preprocess,
        unfamiliar_below=familiarity.mark,
        thresholds=thresholds,
        trained_digests=pack_digests(data.digests[images.where(Split.TRAIN)]),
        choosing_digests=pack_digests(data.digests[choosing]),
    )
    scorer = Scorer(trained.network, *familiarity.references.T.shape)
    scorer.sharpness.set_value(np.array([trained.sharpness], np.float32))
    scorer.references.set_value(np.ascontiguousarray(familiarity.references.T))
    model = save_model(path, scorer, card, trained.architecture)

    rows = np.union1d(trained.honest, images.where(Split.TEST))
    if not len(rows):
        return Finished(model, None, rows, None)

    def outputs() -> Iterator[Outputs]:
        for span in spans(len(rows), _CHUNK):
            logits, embeddings = trained.outputs(rows[span])
            yield Outputs(
                softmax(logits * trained.sharpness),
                familiarity.of(rows[span], embeddings) < familiarity.mark,
                embeddings,
            )

    names = [images.pictures[row].name for row in rows]
    honest = Predictions.of(
        images.classes,
        names,
        images.labels[rows],
        data.units[rows],
        outputs(),
        card.thresholds_by_id,
    )
    part = images.last_split()
    is_reported = images.splits[rows] == part
    scored = honest.take(np.flatnonzero(is_reported))
    basis = "out-of-fold predictions" if part == Split.TRAIN else f"{part.name.lower()} pictures"
    if thresholds and part != Split.TEST:
        notes.append("The thresholds were set on these same pictures, with a margin for chance.")
    if trained.validation_chose_epoch and part == Split.VALIDATION:
        notes.insert(0, CHOSE_THE_EPOCH)
    notes = _caveats(data, scored, rows[is_reported]) + notes
    if part == Split.TEST and (validated := images.splits[rows] == Split.VALIDATION).any():
        notes.append(
            "On the validation pictures the accuracy is "
            f"{share(honest.right[validated], honest.units[validated])}."
        )
    evaluation = Evaluation(scored, model.title, images.name, basis, thresholds, notes)
    return Finished(model, evaluation, rows[is_reported], honest)


def _thresholds(
    data: Prepared, trained: Trained, config: Config
) -> tuple[dict[str, float], list[str]]:
    thresholds, notes = {}, []
    for name, recall in config.decision.recall.items():
        label = data.images.classes.index(name)
        rows = trained.honest[data.images.labels[trained.honest] == label]
        scores = [
            softmax(trained.outputs(rows[span])[0] * trained.sharpness)[:, label]
            for span in spans(len(rows), _CHUNK)
        ]
        threshold = recall_threshold(
            np.concatenate([np.zeros(0), *scores]), data.units[rows], recall
        )
        if threshold is None:
            notes.append(
                f"Too few pictures to promise {recall:.1%} recall of '{name}', "
                "so it has no threshold: that takes "
                f"{pictures_needed(recall):,} independent held-out pictures of it, "
                f"and there are {len(np.unique(data.units[rows])):,}."
            )
        else:
            thresholds[name] = threshold
    return thresholds, notes


def _caveats(data: Prepared, scored: Predictions, rows: np.ndarray) -> list[str]:
    images, notes = data.images, []
    present = set(scored.labels.tolist())
    if unscored := [name for label, name in enumerate(images.classes) if label not in present]:
        notes.append(
            f"{some(map(repr, unscored), 8)} can't be scored: "
            "no picture of it could be held out. Add more, from other groups."
        )
    if data.audit.unreadable:
        notes.append(f"{count(len(data.audit.unreadable), 'unreadable file')} left out.")
    if images.is_split:
        training = images.where(Split.TRAIN)
        copied = np.isin(data.copies[rows], data.copies[training])
        related = np.isin(data.units[rows], data.units[training]) & ~copied
        for leaked, how in ((copied, "a copy"), (related, "others of their group or burst")):
            if leaked.any():
                clean = share(scored.right[~leaked], scored.units[~leaked])
                notes.append(
                    f"{leaked.sum():,} of these pictures have {how} among the training "
                    f"pictures. Without them the accuracy is {clean}."
                )
    return notes
