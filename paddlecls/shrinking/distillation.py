"""The steps of `shrink`: split, ask the teacher, train the candidates, and write the best one."""

import os
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paddlecls.config import Config
from paddlecls.console import notice, warn
from paddlecls.data.decoding import Picture
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.memory import IN_MEMORY
from paddlecls.data.readers.sources import read_source
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.splits import spread_sample
from paddlecls.errors import InputError
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.paired import paired_p_value
from paddlecls.evaluation.predictions import Predictions
from paddlecls.evaluation.proportions import Proportion
from paddlecls.evaluation.scoring import predict_rows
from paddlecls.features.views import outputs_through_cache
from paddlecls.files import atomically
from paddlecls.inference import costs
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.io import ONNX_FILE
from paddlecls.pipeline import RunWriter
from paddlecls.runs import MODEL_FILE, Run, RunName
from paddlecls.shrinking import student
from paddlecls.shrinking.int8 import quantise
from paddlecls.shrinking.lessons import Lessons, prepare_lessons, split_for, unspoilt
from paddlecls.shrinking.summary import INT8_FOLDER, describe
from paddlecls.training.starting import Start
from paddlecls.training.trainer import Fit

_QUICKER = 12  # times, so that ten are left once decoding is counted on both sides
_MOST_ENLARGED = 2


class Candidate(NamedTuple):
    """A trained student."""

    config: Config
    fit: Fit
    data: ScannedSet
    validated: Evaluation


def distil(
    teacher: Classifier,
    run: Run,
    recipe: Config,
    unlabelled: list[Picture],
    ms: float | None,
    out: Path | None,
) -> Classifier:
    """Train the small model, and return it once it is saved."""
    started = time.monotonic()
    data = split_for(teacher, recipe, _labelled_pictures(run, recipe, teacher))
    timed = [data.scan.pictures[r] for r in spread_sample(data.images.labels, costs.MOST_TIMED)]
    teacher_ms = costs.milliseconds(teacher, _pixels(teacher, timed))
    side = _largest_side(data, teacher, teacher_ms, ms)
    fair = unspoilt(teacher, recipe, data)
    lessons = prepare_lessons(fair, data, [*data.images.unlabelled, *unlabelled], recipe.data)
    candidates = _train_candidates(recipe, lessons, side, teacher)
    best = min(candidates, key=lambda each: (-each.validated.accuracy, each.validated.loss))
    # What trained the teacher has reached the student too, and must never score it.
    fit = Start(recipe, fair.parts.fingerprints).remembered(best.fit)
    model, evaluation = fit.model, fit.evaluation
    assert evaluation  # split_for held pictures out
    notice(f"Chose {model.card.description}.")
    small_ms = costs.milliseconds(model, _pixels(model, timed))
    if ms and small_ms > ms:
        warn(f"It takes {small_ms:.1f} ms now, over the {ms:g} asked for. Is the machine busy?")
    int8 = quantise(model, best.data, _pixels(model, timed))
    figures = {
        "teacher": str(run.folder),
        "teacher_refitted": fair is not teacher,
        "teacher_ms": teacher_ms,
        "teacher_megabytes": costs.megabytes(run.folder / MODEL_FILE),
        **_against_teacher(fair, data, evaluation.predictions),
        "ms": small_ms,
        "megabytes": sum(each.nbytes for each in model.parts.stored()[0].values()) / 1e6,
        "unlabelled": len(lessons.images) - lessons.labelled,
        "tried": [
            {"model": each.fit.model.card.description, "accuracy": each.validated.accuracy}
            for each in candidates
        ],
        "int8": int8.figures,
    }
    notes = [*describe(figures), *_caveats(figures, recipe, data), *evaluation.notes]
    fit = replace(fit, evaluation=replace(evaluation, notes=notes))
    with ExitStack() as logs:
        writer = RunWriter(
            data, best.config, RunName(f"{run.about['name']}-small"), out, None, logs
        )
        writer.begin()
        for row in fit.history:
            writer.on_epoch(row)
        if int8.model:
            (folder := writer.folder / INT8_FOLDER).mkdir()
            with atomically(folder / ONNX_FILE) as partial:
                partial.write_bytes(int8.model)
        return writer.finish(fit, started, {"shrink": figures})


def _labelled_pictures(run: Run, recipe: Config, teacher: Classifier) -> ImageSet:
    """Pictures from Python are found again through the run's lists, if they were files."""
    options = recipe.data
    if options.source == IN_MEMORY:
        names = run.evaluation().predictions.names
        if not all(map(os.path.isfile, names)):
            raise InputError(
                f"{run.folder} was trained on pictures from Python that are not files now. "
                "Save them in class folders, and add -o data.source=FOLDER."
            )
        options = options.model_copy(update={"source": str(run.folder), "group": None})
    try:
        images = read_source(options, known=teacher.card.classes)
    except InputError as error:
        raise InputError(
            f"{error} If the run's pictures moved, add -o data.source=PATH."
        ) from error
    if recipe.data.source == IN_MEMORY:  # the lists have no groups, but the predictions do
        stored = run.evaluation().predictions
        shared = np.where(np.bincount(stored.groups)[stored.groups] > 1, stored.groups, -1)
        group = dict(zip(stored.names, shared.tolist(), strict=True))
        images = replace(images, groups=np.array([group.get(name, -1) for name in images.names]))
    notice(images.describe())
    return replace(images, label_type=teacher.card.label_type)


def _pixels(model: Classifier, pictures: list[Picture]) -> np.ndarray:
    return np.stack(list(map(model.card.preprocess.pixels, pictures)))


def _largest_side(
    data: ScannedSet, teacher: Classifier, teacher_ms: float, ms: float | None
) -> int:
    """Return the largest input that is quick enough, and that the photos have the detail for."""
    facts, limit = data.scan.facts, ms or teacher_ms / _QUICKER
    useful = _MOST_ENLARGED * np.median(np.maximum(facts["height"], facts["width"]))
    for side in [each for each in student.SIDES if each <= useful] or student.SIDES[-1:]:
        if (taken := student.expected_ms(side, teacher.device)) <= limit:
            notice(
                f"The large model takes {teacher_ms:.1f} ms a picture. The small one may take "
                f"{limit:.1f}, which allows {side} px."
            )
            return side
    quickest = f"The quickest small model takes about {taken:.1f} ms a picture here"
    if ms:
        raise InputError(f"{quickest}, over the {ms:g} asked for. Raise --ms.")
    if taken >= teacher_ms:
        raise InputError(
            f"{quickest}, and this model only {teacher_ms:.1f}. Keep it, or give a time with --ms."
        )
    warn(f"{quickest}, so it won't be ten times as quick as this model's {teacher_ms:.1f}.")
    return side


def _train_candidates(
    recipe: Config, lessons: Lessons, side: int, teacher: Classifier
) -> list[Candidate]:
    """Train a head at the largest input and at the one for fine-tuning, then fine-tune that."""
    pictures, found = len(lessons.images.where(Split.TRAIN)), []
    tuned_side = min(side, student.TUNED_SIDE) if teacher.device == "cpu" else side

    def train(config: Config, data: ScannedSet, start: Path | None = None) -> None:
        fit = student.StudentTrainer(config, lessons.targets, start).fit(data, teacher.card.task)
        assert fit.held_out
        splits = data.images.splits[data.images.splits != Split.TRAIN]
        validated = Evaluation(
            fit.held_out.take(np.flatnonzero(splits == Split.VALIDATION)), "", ""
        )
        notice(f"{fit.model.card.description}: {validated.right} on the validation pictures.")
        found.append(Candidate(config, fit, data, validated))

    for each in dict.fromkeys((side, tuned_side)):
        data = student.scanned_at(lessons, each, teacher.card.preprocess.levels)
        train(student.head_recipe(recipe, each, pictures), data)
    with tempfile.TemporaryDirectory() as scratch:
        head = found[-1].fit.model.save(Path(scratch, MODEL_FILE))
        train(student.tuning_recipe(recipe, tuned_side, pictures), data, head)
    return found


def _against_teacher(teacher: Classifier, data: ScannedSet, small: Predictions) -> dict[str, Any]:
    rows = data.images.where(data.images.last_split())
    outputs = outputs_through_cache(teacher, data.scan.resized(teacher.card.preprocess.size))
    large = predict_rows(Predictions, data, rows, outputs, small.origin)[0]
    return {
        "count": len(rows),
        **Proportion.of(large.right, large.groups).as_dict("teacher_accuracy"),
        **Proportion.of(small.right, large.groups).as_dict("accuracy"),
        "p_value": paired_p_value(large.right, small.right, large.groups),
    }


def _caveats(figures: dict[str, Any], recipe: Config, data: ScannedSet) -> list[str]:
    notes = []
    if data.images.last_split() == Split.VALIDATION:
        notes.append(
            f"These pictures also chose among {len(figures['tried'])} small models and calibrated "
            "the winner, so the figures are a little high."
        )
    if figures["unlabelled"] and data.images.groups.max() >= 0 and not recipe.data.group_is_pattern:
        notes.append(
            "The unlabelled pictures' groups are not known. If some are from the held-out groups, "
            "the figures are too high: give data.group as a pattern in the path."
        )
    return notes
