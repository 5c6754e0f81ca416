"""The pictures of a comparison, and each model's fair answer for those where it has one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from paddlecls.comparison.entrants import Entrant
from paddlecls.config import DataConfig
from paddlecls.console import count, notice, progress
from paddlecls.data.decoding import Picture
from paddlecls.data.fingerprints import Role
from paddlecls.data.groups import joined
from paddlecls.data.imageset import ImageSet, Row
from paddlecls.data.readers.sources import read_source
from paddlecls.data.scan import Scan, scan
from paddlecls.data.scanned import ScannedSet
from paddlecls.errors import InputError
from paddlecls.evaluation.predictions import Origin
from paddlecls.inference.unseen import TUNED_NOTE
from paddlecls.parallel import spans
from paddlecls.runtime import start_paddle

NO_ANSWER = -1
_ROWS_AT_ONCE = 256


@dataclass
class Sheet:
    """A row for each model and a column for each picture. Classes are numbered across models."""

    source: str
    classes: list[str]
    names: list[str]
    labels: np.ndarray
    groups: np.ndarray
    models: int
    data: ScannedSet | None = None  # the pictures that can still be read
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        shape = self.models, len(self.names)
        self.answers, self.scores = np.full(shape, NO_ANSWER), np.zeros(shape)
        self.is_out_of_fold = np.zeros(shape, bool)
        self.roles = np.zeros(shape, np.uint8)
        self.has_look_alike = np.zeros(shape, bool)
        self.is_repeat = np.zeros(len(self.names), bool)

    @property
    def readable(self) -> np.ndarray:
        """The column of each picture of `data`."""
        column = {name: at for at, name in enumerate(self.names)}
        return np.array([column[n] for n in (self.data.images.names if self.data else ())], int)

    def numbers(self, classes: Sequence[str]) -> np.ndarray:
        """Return the sheet's number for each of a model's classes."""
        number = {name: at for at, name in enumerate(self.classes)}
        return np.array([number[name] for name in classes], int)


def fill_sheet(entrants: Sequence[Entrant], options: DataConfig, on: Any, labels: Any) -> Sheet:
    """Gather the pictures of `on`, or else those that the runs held out, and answer them."""
    classes = list(dict.fromkeys(name for each in entrants for name in each.model.card.classes))
    if on is None:
        sheet = _from_runs(entrants, classes, options)
    else:
        sheet = _from_source(entrants, classes, options, on, labels)
    if sheet.data:
        for number, entrant in enumerate(entrants):
            _answer(sheet, sheet.data, number, entrant)
    return sheet


def caveats(sheet: Sheet, entrants: Sequence[Entrant], columns: np.ndarray) -> list[str]:
    """Say what a reader must know about the figures from these pictures."""
    notes = []
    for number, entrant in enumerate(entrants):
        if folded := int(sheet.is_out_of_fold[number, columns].sum()):
            notes.append(
                f"{entrant.name} trained on all of its pictures, so its answers for {folded:,} of "
                "these are out-of-fold: each is from heads that were fitted without that picture."
            )
        if entrant.model.parts.fingerprints is None:
            notes.append(f"{entrant.name} does not list its training pictures: none was left out.")
        if (sheet.roles[number, columns] == Role.TUNED).any():
            notes.append(f"{entrant.name}: {TUNED_NOTE}")
        if alike := int(sheet.has_look_alike[number, columns].sum()):
            notes.append(
                f"{entrant.name} trained on look-alikes of {alike:,} of these pictures, "
                "which favours it."
            )
    return notes


def _from_source(
    entrants: Sequence[Entrant], classes: list[str], options: DataConfig, on: Any, labels: Any
) -> Sheet:
    images, notes = _read_with_groups(entrants, classes, options, on, labels)
    notice(images.describe())
    if images.matrix is not None:
        raise InputError(f"{images.name} has several labels a picture. Keep one label for each.")
    data = _scanned(images.take(images.where(images.last_split())), options, entrants[0])
    images, classes = data.images, list(dict.fromkeys([*classes, *images.classes]))
    labels = images.with_classes(classes, "the classes").labels
    return Sheet(
        images.name, classes, images.names, labels, data.groups, len(entrants), data, notes
    )


def _read_with_groups(
    entrants: Sequence[Entrant], classes: list[str], options: DataConfig, on: Any, labels: Any
) -> tuple[ImageSet, list[str]]:
    """Pictures in groups count as fewer, so the runs' own column or pattern is tried on them."""
    wanted = [each.run.config.data.group for each in entrants if each.run]
    group = next((each for each in wanted if each is not None), None)
    if options.group is not None or group is None:
        return read_source(options, on, labels, classes), []
    if isinstance(group, str):
        try:
            return read_source(options.model_copy(update={"group": group}), on, labels, classes), []
        except InputError:
            pass
    note = (
        f"A model was trained with data.group={group}, and these pictures were not grouped. If "
        "they come in groups too, the test is too ready to see a difference: add -o data.group=…"
    )
    return read_source(options, on, labels, classes), [note]


def _from_runs(entrants: Sequence[Entrant], classes: list[str], options: DataConfig) -> Sheet:
    runs = [(n, each.run, each.stored) for n, each in enumerate(entrants) if each.run]
    stored = {n: found for n, _, found in runs if found}
    if not stored:
        raise InputError("None of these has held-out pictures of its own. Add --on SOURCE.")
    label_of: dict[str, str] = {}
    age_of: dict[str, int] = {}
    relabelled = set()
    for age, (number, _, _) in enumerate(sorted(runs, key=lambda each: each[1].about["started"])):
        if found := stored.get(number):
            now = {n: found.classes[at] for n, at in zip(found.names, found.labels, strict=True)}
            relabelled |= {name for name in now if label_of.get(name, now[name]) != now[name]}
            label_of |= now
            age_of |= dict.fromkeys(now, -age)
    names = list(label_of)
    if (
        any(n.startswith("<picture ") for n in names)
        and len({r.about["data"] for _, r, _ in runs}) > 1
    ):
        raise InputError(
            "These runs were given different pictures from Python, which have no files to match "
            "them by. Give pictures to compare on: --on SOURCE, or on= in Python."
        )
    source = " + ".join(dict.fromkeys(entrants[number].metrics["data"] for number in stored))
    sheet = Sheet(source, classes, names, np.zeros(0), np.zeros(0), len(entrants))
    sheet.labels = sheet.numbers(list(label_of.values()))
    column = {name: at for at, name in enumerate(names)}
    ties = np.full((len(entrants) + 1, len(names)), -1)
    for number, found in stored.items():
        at = [column[name] for name in found.names]
        sheet.answers[number, at] = sheet.numbers(found.classes)[found.answers]
        sheet.scores[number, at], ties[number, at] = found.answer_scores, found.groups
        sheet.is_out_of_fold[number, at] = found.origin is Origin.OUT_OF_FOLD
    if pictures := _find_again(entrants, names):
        rows = [Row(picture, label_of[picture.name]) for picture in pictures]
        sheet.data = _scanned(ImageSet.of(source, "held out", rows), options, entrants[0])
        ties[-1, sheet.readable] = sheet.data.copies
        _drop_changed(sheet, sheet.data.scan, entrants)
        relabelled |= _merge_identical(sheet, sheet.data.scan, [age_of[name] for name in names])
    if relabelled:
        sheet.notes.append(
            f"The runs label {count(len(relabelled), 'picture')} differently. "
            "The newest run's labels are used."
        )
    sheet.groups = joined(*ties)
    return sheet


def _find_again(entrants: Sequence[Entrant], names: list[str]) -> list[Picture]:
    """Return the pictures that are still there. Those in an archive are found through it."""
    found = {name: Picture(name) for name in names if os.path.isfile(name)}
    sources = dict.fromkeys(each.run.config.data for each in entrants if each.run)
    for options in sources if len(found) < len(names) else ():
        try:
            found |= {each.name: each for each in read_source(options, may_download=False).pictures}
        except InputError:  # moved, or from Python: the stored answers still serve
            continue
    return [found[name] for name in names if name in found]


def _drop_changed(sheet: Sheet, seen: Scan, entrants: Sequence[Entrant]) -> None:
    """A run's answer and label are of the file as it was, and a card is used again."""
    columns, is_changed = sheet.readable, np.zeros(len(seen), bool)
    for number, entrant in enumerate(entrants):
        known, stored = entrant.model.parts.fingerprints, entrant.stored
        if not (entrant.run and stored):
            continue
        is_stored = sheet.answers[number, columns] != NO_ANSWER
        if known and (
            stored.origin is Origin.OUT_OF_FOLD
            or (stored.origin is Origin.VALIDATION and Role.TUNED in known.digest_roles)
        ):
            is_changed |= is_stored & ~known.has_bytes_of(seen)
        elif entrant.model.path:  # it kept no checksums of these, so newer files are asked again
            saved = entrant.model.path.stat().st_mtime
            names = (picture.name for picture in seen.pictures)
            is_newer = [os.path.isfile(n) and os.path.getmtime(n) > saved for n in names]
            sheet.answers[number, columns[is_newer]] = NO_ANSWER
    sheet.answers[:, columns[is_changed]], sheet.is_repeat[columns[is_changed]] = NO_ANSWER, True
    if changed := int(is_changed.sum()):
        sheet.notes.append(f"Left out {count(changed, 'file')} that changed after training.")


def _merge_identical(sheet: Sheet, seen: Scan, ages: list[int]) -> set[str]:
    """One file under two names, as in a folder and its copy, is one picture.

    It keeps its newest label. Return the pictures that had another too.
    """
    newest_first = np.argsort(np.take(ages, sheet.readable), kind="stable")
    digests, columns = seen.facts["digest"][newest_first], sheet.readable[newest_first]
    _, first, same = np.unique(digests, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[same] != np.arange(len(columns)))
    relabelled = set()
    for repeat, original in zip(columns[repeats], columns[first[same]][repeats], strict=True):
        lacking = sheet.answers[:, original] == NO_ANSWER
        for values in (sheet.answers, sheet.scores, sheet.is_out_of_fold):
            values[lacking, original] = values[lacking, repeat]
        if sheet.labels[repeat] != sheet.labels[original] and ages[repeat] != ages[original]:
            relabelled.add(sheet.names[original])
    sheet.is_repeat[columns[repeats]] = True
    return relabelled


def _scanned(images: ImageSet, options: DataConfig, entrant: Entrant) -> ScannedSet:
    preprocess, options = entrant.model.card.preprocess, options.model_copy(update={"levels": None})
    return ScannedSet.of(images, options, [preprocess], preprocess.levels, one_pass=True)


def _answer(sheet: Sheet, data: ScannedSet, number: int, entrant: Entrant) -> None:
    """Withdraw a model's answers for what trained it, and ask it about all that it has not seen."""
    start_paddle()
    from paddlecls.features.views import outputs_through_cache

    model, seen, columns = entrant.model, data.scan, sheet.readable
    if (preprocess := model.card.preprocess) != seen.preprocess:
        seen = scan(seen.pictures, [preprocess], preprocess.levels, one_pass=True)
        for error in seen.unreadable:  # it has gone in the meantime
            raise error
    is_folded, is_trained = sheet.is_out_of_fold[number, columns], np.zeros(len(columns), bool)
    if fingerprints := model.parts.fingerprints:
        sheet.roles[number, columns] = roles = fingerprints.roles(replace(data, scan=seen))
        is_trained = np.isin(data.copies, data.copies[roles == Role.TRAINED]) & ~is_folded
        alike = fingerprints.look_alikes(seen, np.arange(len(seen)))
        sheet.has_look_alike[number, columns] = alike & ~is_folded
    sheet.answers[number, columns[is_trained]] = NO_ANSWER
    numbers = sheet.numbers(model.card.classes)
    is_open = (sheet.answers[number] == NO_ANSWER) & np.isin(sheet.labels, numbers)
    rows = np.flatnonzero((is_open & ~sheet.is_repeat)[columns] & ~is_trained)
    outputs = outputs_through_cache(model, seen)
    with progress(f"Scoring {entrant.name}", len(rows)) as advance:
        for span in spans(len(rows), _ROWS_AT_ONCE):
            found, at = outputs(rows[span]), columns[rows[span]]
            sheet.answers[number, at] = numbers[found.answers]
            sheet.scores[number, at] = found.probabilities[np.arange(len(at)), found.answers]
            advance(len(at))
