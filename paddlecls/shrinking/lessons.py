"""Which pictures teach the small model, which score it, and what the large one says of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from paddlecls.config import Config, DataConfig
from paddlecls.console import count, notice, progress, warn
from paddlecls.data.decoding import Picture
from paddlecls.data.fingerprints import Fingerprints, Role
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.scan import Scan
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.splits import hold_out
from paddlecls.errors import InputError
from paddlecls.features.views import ViewFeatures, outputs_through_cache
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.stages import scorer_outputs
from paddlecls.parallel import spans
from paddlecls.training.probe import ProbeTrainer
from paddlecls.training.starting import trained_on

_HELD_OUT = 0.15
_OWN_LABEL = 0.5  # of a labelled picture's target; the rest is the teacher's opinion
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Lessons:
    """The labelled pictures, then the unlabelled ones under the teacher's answers."""

    images: ImageSet
    labelled: int
    targets: np.ndarray  # probabilities, for the training rows
    groups: np.ndarray
    copies: np.ndarray


def split_for(teacher: Classifier, recipe: Config, images: ImageSet) -> ScannedSet:
    """Scan the labelled pictures, and hold some out that the teacher can be kept from."""
    preprocess = teacher.card.preprocess
    images = images.with_classes(teacher.card.classes, "the model's classes")
    data = ScannedSet.of(images, recipe.data, [preprocess], preprocess.levels, one_pass=True)
    images = data.images
    if not can_refit(teacher):  # so only what it never trained on can be held out
        is_seen = _seen_by(teacher, data)
        splits = np.where(is_seen, Split.TRAIN, images.splits).astype(np.int8)
        if not splits.any():
            splits[~is_seen] = Split.VALIDATION
        images = replace(images, splits=splits)
    if not len(images.where(Split.VALIDATION)) and (can_refit(teacher) or images.is_split):
        share = _HELD_OUT if recipe.data.split == "auto" else recipe.data.split
        images = hold_out(images, data.groups, share, recipe.seed)
    if not (len(images.where(Split.VALIDATION)) and len(images.where(Split.TRAIN))):
        raise InputError(
            f"{images.name} can't be split into pictures that teach and pictures that taught "
            "neither model. Add labelled pictures, from other groups, and train again."
        )
    notice(f"The labelled pictures are split into {images.describe_split()}.")
    return replace(data, images=images)


def can_refit(teacher: Classifier) -> bool:
    """Tell whether all that a model has learnt is in heads, which take seconds to fit again."""
    architecture = teacher.parts.architecture
    return architecture["kind"] == "probe" and "weights" not in architecture


def unspoilt(teacher: Classifier, recipe: Config, data: ScannedSet) -> Classifier:
    """Return a teacher that has no held-out picture's label to pass on."""
    if not data.images.splits[_seen_by(teacher, data)].any() or not can_refit(teacher):
        return teacher
    notice("The large model trained on the held-out pictures, so it is fitted again without them.")
    trainer = ProbeTrainer(recipe, in_a_series=True)
    at_first_size = replace(data, scan=data.scan.resized(recipe.input_size))
    return trainer.fit(at_first_size, teacher.card.task).model


def prepare_lessons(
    teacher: Classifier, data: ScannedSet, unlabelled: Sequence[Picture], options: DataConfig
) -> Lessons:
    """Add the unlabelled pictures that give no held-out one away, and ask the teacher."""
    known, task = len(data.images), teacher.card.task
    everything = data
    if unlabelled:
        preprocess = teacher.card.preprocess
        images = _joined(data.images, unlabelled)
        ties = options.model_copy(update={"keep_together": ("copies", "bursts")})
        everything = ScannedSet.of(images, ties, [preprocess], preprocess.levels, one_pass=True)
        if everything.images.names[:known] != data.images.names:
            raise InputError("A labelled picture has gone since it was read. Run shrink again.")
    kept = np.concatenate([np.arange(known), _may_teach(everything, known, options)])
    images = everything.images.take(kept)
    rows = images.where(Split.TRAIN)
    notice(
        f"The large model teaches on {count(int(np.sum(rows < known)), 'labelled picture')} "
        f"and {len(kept) - known:,} without labels."
    )
    targets = np.zeros((len(images), len(task.classes)), np.float32)
    targets[rows] = _opinions(teacher, everything.scan, kept[rows])
    targets[:known] += _OWN_LABEL * (task.targets(data.images.labels) - targets[:known])
    labels = np.concatenate([data.images.labels, targets[known:].argmax(1)])
    alone = np.arange(len(kept) - known)
    return Lessons(
        replace(images, labels=labels),
        known,
        targets,
        *(np.concatenate([ties, ties.max() + 1 + alone]) for ties in (data.groups, data.copies)),
    )


def _seen_by(teacher: Classifier, data: ScannedSet) -> np.ndarray:
    assert teacher.parts.fingerprints  # a run's model always has them
    return trained_on(teacher.parts.fingerprints, data)


def _joined(images: ImageSet, unlabelled: Sequence[Picture]) -> ImageSet:
    """One class and no groups for all, so that a burst is found whichever shots have labels."""
    total = len(images) + len(unlabelled)
    return replace(
        images,
        pictures=[*images.pictures, *unlabelled],
        labels=np.zeros(total, int),
        splits=np.pad(images.splits, (0, len(unlabelled))),
        groups=np.full(total, -1),
        unlabelled=(),
    )


def _may_teach(data: ScannedSet, known: int, options: DataConfig) -> np.ndarray:
    """Return the unlabelled rows that are neither repeats nor tied to a held-out picture."""
    is_held_out, rows = data.images.splits != Split.TRAIN, np.arange(known, len(data.images))
    if not len(rows):
        return rows
    held_out = Fingerprints.of(data, is_held_out * np.uint8(Role.TRAINED))
    is_tied = np.isin(data.groups, data.groups[is_held_out]) | trained_on(held_out, data)
    if options.group_is_pattern:
        found = (re.search(str(options.group), n.replace("\\", "/")) for n in data.images.names)
        groups = np.array([(each and each[1]) or "" for each in found])
        is_tied |= np.isin(groups, groups[is_held_out]) & (groups != "")
    if tied := int(is_tied[rows].sum()):
        warn(
            f"Left out {count(tied, 'unlabelled picture')}: each is a copy of a held-out "
            "picture, or of its burst or group."
        )
    rows = rows[~is_tied[rows]]
    distinct = np.intersect1d(rows, np.unique(data.copies, return_index=True)[1])
    if repeats := len(rows) - len(distinct):
        warn(
            f"Left out {count(repeats, 'unlabelled copy', 'unlabelled copies')} of other pictures."
        )
    return distinct


def _opinions(teacher: Classifier, scan: Scan, rows: np.ndarray) -> np.ndarray:
    """Return the teacher's probabilities. As in training, rounding may halve the time."""
    scorer, scan = teacher.parts.layer, scan.resized(teacher.card.preprocess.size)
    if not (scorer and can_refit(teacher)):
        outputs, found = outputs_through_cache(teacher, scan), []
        with progress("Asking the large model", len(rows)) as advance:
            for span in spans(len(rows), 256):
                found.append(outputs(rows[span]).probabilities)
                advance(len(found[-1]))
        return np.concatenate(found)
    features = ViewFeatures(scan, teacher.device, np.ones(len(scan), bool))

    def probabilities(some: np.ndarray) -> np.ndarray:
        return scorer_outputs(
            scorer, lambda views, at: features.of_layers(views, some[at]), len(some), teacher.device
        )[0]

    return np.concatenate([probabilities(rows[span]) for span in spans(len(rows), _ROWS_AT_ONCE)])
