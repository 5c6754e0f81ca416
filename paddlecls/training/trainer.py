"""What both trainers are: from pictures to a Classifier and its held-out predictions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from paddle import nn

from paddlecls.config import Config
from paddlecls.console import count, notice, warn
from paddlecls.data.audit import audit, check_trainable
from paddlecls.data.fingerprints import Fingerprints, Role
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.splits import hold_out
from paddlecls.data.transforms import Preprocess
from paddlecls.errors import some
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Origin, Outputs, Predictions
from paddlecls.evaluation.proportions import Proportion
from paddlecls.evaluation.scoring import FeatureSample, evaluate, predict_rows
from paddlecls.evaluation.thresholds import sure_threshold
from paddlecls.inference.card import Card, check_classes
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.graphs import trace
from paddlecls.inference.io import Parts
from paddlecls.inference.unseen import TUNED_NOTE
from paddlecls.models.scorer import Scorer
from paddlecls.parallel import spans
from paddlecls.runtime import resolve_device, using_paddle
from paddlecls.tasks import Task
from paddlecls.training.blending import fit_calibration
from paddlecls.training.familiarity import Familiarity

History = list[dict[str, float]]  # a row an epoch
_CHUNK = 2048
_MOST_TO_TUNE_ON = 10_000
_NEVER_SURE = 2.0


class Monitor:
    """What a trainer tells of its progress. This one keeps nothing."""

    checkpoint: Path | None = None

    def begin(self) -> None:
        """Hear that nothing can refuse the recipe any more."""

    def on_epoch(self, row: dict[str, float]) -> None:
        """Hear of an epoch's figures."""


@dataclass(frozen=True)
class Fit:
    """A model, and what is known of it. The next three are None if nothing could be held out."""

    model: Classifier
    evaluation: Evaluation | None
    held_out: Predictions | None  # every picture that was scored, not only the reported split
    sample: FeatureSample | None
    history: History
    candidates: list[dict[str, Any]]  # the features that were compared


class Trainer(ABC):
    """Fits one model, and writes nothing. A subclass trains; the rest is the same for all."""

    most_references: int  # training pictures whose features the unfamiliar mark keeps
    # Set by `_train`:
    network: nn.Layer
    description: str
    architecture: dict[str, Any]
    held_out: np.ndarray  # the rows, test pictures aside, that `outputs` did not learn from

    def __init__(self, config: Config) -> None:
        self.config, self.device = config, resolve_device(config.device)
        self.history: History = []
        self.candidates: list[dict[str, Any]] = []
        self.tunes_on_validation = bool(config.decision.recall)

    @abstractmethod
    def _train(self, monitor: Monitor) -> None: ...

    @abstractmethod
    def _outputs(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return logits and embeddings. No logit of `held_out` has learnt from its own label."""

    @property
    @abstractmethod
    def _reads_pixels_once(self) -> bool: ...

    @abstractmethod
    def _validation_share(self, images: ImageSet) -> float | str | None:
        """Return how much to hold out of a source that has no validation pictures."""

    def _preprocess(self) -> Preprocess:
        return Preprocess.scaled(self.config.input_size, self.config.data.scaling)

    def _other_scenes(self) -> Proportion | None:
        """Return the cross-validated accuracy with look-alikes held out together."""
        return None

    def prepare(self, images: ImageSet) -> ScannedSet:
        """Decode every picture once, say what is seriously wrong, and split."""
        config = self.config
        images = self._trainable(images)
        preprocesses = [self._preprocess()]
        if height := config.augment.resize:
            width = round(height * config.input_size[1] / config.input_size[0])
            preprocesses.append(replace(preprocesses[0], size=(height, width)))
        data = ScannedSet.of(images, config.data, preprocesses, one_pass=self._reads_pixels_once)
        data = replace(data, images=(images := self._trainable(data.images)))
        findings = audit(data)
        if findings.bursts and "bursts" in config.data.keep_together:
            notice(f"EXIF times show {count(findings.bursts, 'burst')}; each is kept together.")
        for sentence, examples in findings.serious():
            warn(f"{sentence} {some(examples)}")
        if len(images.where(Split.VALIDATION)) or not (share := self._validation_share(images)):
            return data
        images = hold_out(images, data.groups, share, config.seed)
        how = "one in eight" if share == "tutorial" else f"about {share:.0%}"
        notice(f"Held out {how} of each class: {images.describe_split()}.")
        return replace(data, images=images)

    def fit(self, data: ScannedSet, task: Task, monitor: Monitor | None = None) -> Fit:
        """Train on what `prepare` returned."""
        self.data, self.task = data, task
        self.inverse_temperature = np.ones(len(task.calibration_groups()), np.float32)
        self.offsets = np.zeros(len(task.classes), np.float32)
        self._train(monitor or Monitor())
        data = self.data  # whose pictures may now be at another size
        familiarity = Familiarity(
            data, self.held_out, lambda rows: self._outputs(rows)[1], self.most_references
        )
        self.thresholds, notes = task.thresholds(
            self.config.decision.recall,
            data.images.truth[self.held_out],
            data.groups[self.held_out],
            self._held_out_probabilities,
        )
        self.thresholds |= self.config.decision.threshold
        unsure_below, sure_note = self._unsure_below()
        notes += sure_note
        card = Card(
            description=self.description,
            has_own_layer=self.architecture["kind"] == "graph",
            trained_on=data.images.title,
            kind=task.name,  # type: ignore[arg-type]
            classes=task.classes,
            label_type=data.images.label_type,  # type: ignore[arg-type]
            preprocess=data.scan.preprocess,
            unfamiliar_below=familiarity.threshold,
            unsure_below=unsure_below,
            thresholds=self.thresholds,
            strict=sorted(self.config.decision.threshold),
        )
        parts = self._parts(card, familiarity)

        def outputs(rows: np.ndarray) -> Outputs:
            logits, embeddings = self._outputs(rows)
            return card.outputs(self._calibrated(logits), *familiarity.of(rows, embeddings))

        evaluation, held_out, sample = self._score(parts, outputs, notes)
        model = Classifier(parts, evaluation=evaluation)
        return Fit(model, evaluation, held_out, sample, self.history, self.candidates)

    def _trainable(self, images: ImageSet) -> ImageSet:
        images = check_trainable(images)
        check_classes("decision.recall", self.config.decision.recall, images.classes)
        check_classes("decision.threshold", self.config.decision.threshold, images.classes)
        return images

    def _calibrate(self) -> None:
        """Fit the temperature and offsets to the held-out pictures."""
        if not len(self.held_out):
            return
        images, task = self.data.images, self.task
        rows = np.sort(np.random.default_rng(0).permutation(self.held_out)[:_MOST_TO_TUNE_ON])
        prior = task.prior(images.truth[images.where(Split.TRAIN)])
        logits, targets = self._logits(rows), task.targets(images.truth[rows])
        self.inverse_temperature, self.offsets = fit_calibration(task, logits, targets, prior)

    def _unsure_below(self) -> tuple[float, list[str]]:
        rows = np.sort(np.random.default_rng(0).permutation(self.held_out)[:_MOST_TO_TUNE_ON])
        if not len(rows):
            return _NEVER_SURE, []
        probabilities, share = self._calibrated(self._logits(rows)), self.config.decision.sure
        answers = self._decide(probabilities)
        confidence = self.task.confidence(probabilities, answers)
        right = (answers == self.data.images.truth[rows]).reshape(len(rows), -1).all(1)
        if (threshold := sure_threshold(confidence, right, share)) is None:
            return _NEVER_SURE, [
                f"At no confidence is it shown to be right {100 * share:g}% of the time, so every "
                "answer is marked unsure. decision.sure sets that share."
            ]
        sure = confidence >= threshold
        return threshold, [
            f"Answers below a confidence of {threshold:.1%} are marked unsure. Of the held-out "
            f"pictures {sure.mean():.0%} were above it, and {right[sure].sum():,} of those "
            f"{sure.sum():,} were right."
        ]

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self.task.decide(probabilities, self.thresholds, self.config.decision.threshold)

    def _logits(self, rows: np.ndarray) -> np.ndarray:
        chunks = (self._outputs(rows[span])[0] for span in spans(len(rows), _CHUNK))
        return np.concatenate(list(chunks))

    def _calibrated(self, logits: np.ndarray) -> np.ndarray:
        return self.task.probabilities(logits * self.inverse_temperature + self.offsets)

    def _held_out_probabilities(self, positions: np.ndarray, classes: list[int]) -> np.ndarray:
        chunks = (self.held_out[positions[span]] for span in spans(len(positions), _CHUNK))
        found = (self._calibrated(self._outputs(rows)[0])[:, classes] for rows in chunks)
        return np.concatenate([np.zeros((0, len(classes))), *found])

    def _parts(self, card: Card, familiarity: Familiarity) -> Parts:
        splits = self.data.images.splits
        roles = np.select(
            [splits == Split.TRAIN, (splits == Split.VALIDATION) & self.tunes_on_validation],
            [Role.TRAINED, Role.TUNED],
        )
        with using_paddle(self.device):
            scorer = Scorer(self.network, self.task, *familiarity.references.T.shape)
            scorer.set_constants(self.inverse_temperature, self.offsets, familiarity.references)
        # A user's own Layer is kept as a graph, to open without their code.
        graph = trace(scorer, card.preprocess.shape, self.device) if card.has_own_layer else None
        fingerprints = Fingerprints.of(self.data, roles)
        return Parts(card, self.architecture, fingerprints, self.device, scorer, graph)

    def _score(
        self, parts: Parts, outputs: Any, notes: list[str]
    ) -> tuple[Evaluation | None, Predictions | None, FeatureSample | None]:
        data, images = self.data, self.data.images
        rows, split = np.union1d(self.held_out, images.where(Split.TEST)), images.last_split()
        if not len(rows):
            warn(
                "No picture could be held out, so the model can't be scored. Each class needs two "
                "pictures from different groups or bursts (see data.keep_together)."
            )
            return None, None, None
        origin = Origin.OUT_OF_FOLD if split == Split.TRAIN else Origin[split.name]
        held_out, sample = predict_rows(self.task.predictions_class, data, rows, outputs, origin)
        is_reported = images.splits[rows] == split
        if self.config.train.patience and split == Split.VALIDATION:
            notes.insert(0, TUNED_NOTE)
        if (
            parts.card.thresholds.keys() - self.config.decision.threshold.keys()
            and split != Split.TEST
        ):
            notes.append("The thresholds were set on these same pictures.")
        if split == Split.TEST and (validated := images.splits[rows] == Split.VALIDATION).any():
            accuracy = Proportion.of(held_out.right[validated], held_out.groups[validated])
            notes.append(f"On the validation pictures the accuracy is {accuracy}.")
        rows, training, helped = rows[is_reported], images.where(Split.TRAIN), {}
        if images.is_split and parts.fingerprints:
            helped = {
                "a copy": np.isin(data.copies[rows], data.copies[training]),
                "others of their group or burst": np.isin(data.groups[rows], data.groups[training]),
                "a look-alike": parts.fingerprints.look_alikes(data.scan, rows),
            }
        evaluation = evaluate(
            self.task.evaluation_class,
            held_out.take(np.flatnonzero(is_reported)),
            data,
            parts.card.title(None),
            parts.card.thresholds,
            notes,
            helped,
            None if images.is_split else self._other_scenes(),
        )
        return evaluation, held_out, sample
