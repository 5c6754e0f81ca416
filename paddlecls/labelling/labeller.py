"""Labelling a folder of photos with a model's help."""

import os
import threading
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from paddlecls.config import load_recipe
from paddlecls.console import progress, warn
from paddlecls.data.readers.reading import refuse_two_spellings
from paddlecls.errors import InputError, some, suggest
from paddlecls.evaluation.predictions import best_first
from paddlecls.evaluation.proportions import Proportion
from paddlecls.files import short_digest
from paddlecls.hub import DownloadError
from paddlecls.inference.classifier import Classifier, Prediction
from paddlecls.inference.io import find_model
from paddlecls.inference.names import LOGIT_SCALE, PICTURE_TOWER, parse_names
from paddlecls.labelling.beliefs import Beliefs
from paddlecls.labelling.journal import Answer, Settings
from paddlecls.labelling.learner import Prior, names_prior
from paddlecls.labelling.photos import Photos
from paddlecls.labelling.reader import Reader
from paddlecls.labelling.store import Store
from paddlecls.labelling.table import Guess, cell_of, checked_class
from paddlecls.labelling.worker import Worker
from paddlecls.registry import PRETRAINED

PathLike = str | os.PathLike[str]
BACKBONES = ("dinov2_small", PICTURE_TOWER)
AUDIT_SIZE = 30
_LABELLED_FIRST = 300  # of the photos that are read, so that guesses come early
_SURE = 0.99
_NAMES_WEIGHT, _MODEL_WEIGHT = 0.5, 1.0


class Estimate(NamedTuple):
    """How many of the remaining guesses are right, by the last audit."""

    right: Proportion  # with its 95% interval in `low` and `high`
    answers_since: int  # the more there are, the more out of date it is


class Labeller:
    """Asks for the labels that teach the most, and guesses the rest. No photo is ever changed.

    Args:
        photos: A folder of photos.
        classes: Names to start from, as a list or as "deer,fox". They give the first guesses.
        labels: The CSV that keeps the labels. Without it, labels.csv in the folder.
        model: A Classifier, or what `load` takes, whose guesses to start from.
        backbones: The pretrained networks that describe the photos. ["mobilenet_v3"] is far
            quicker, needs more labels, and knows no names.
        device: `auto`, `cpu`, `gpu` or `gpu:N`.
        seed: For the random choices.
        wait: Whether to read every photo first. If not, guesses come as the photos are read.

    Example:
        >>> labeller = Labeller("card/", classes=["deer", "fox"])
        >>> names = labeller.ask(5)
        >>> labeller.tell({names[0]: "deer"})
        >>> labeller.guesses()[0].label
    """

    def __init__(
        self,
        photos: PathLike,
        classes: str | Sequence[str] | None = None,
        labels: PathLike | None = None,
        *,
        model: Classifier | PathLike | None = None,
        backbones: Sequence[str] = BACKBONES,
        device: str = "auto",
        seed: int = 0,
        wait: bool = True,
    ) -> None:
        for name in set(backbones or [""]) - PRETRAINED.keys():
            raise InputError(f"'{name}' is no pretrained backbone. {suggest(name, PRETRAINED)}")
        given = [checked_class(name) for name in parse_names(() if classes is None else classes)]
        source = model if isinstance(model, Classifier | None) else find_model(model).absolute()
        self.photos = Photos(photos)
        self.store = Store(self.photos, labels)
        self.model_path = source.path if isinstance(source, Classifier) else source
        self.lock, self.failure, self.is_reading = threading.RLock(), "", True
        self._worker = Worker(list(backbones), source, load_recipe(None, {"device": device}).device)
        self._closing = weakref.finalize(self, self._worker.close)
        self.reader = Reader(self.photos, self._worker, backbones, source)
        self._order, self._audit_order = (self.photos.shuffled(2 * seed + n) for n in (0, 1))
        self._identity = short_digest(f"{self.photos.names}{self.photos.sizes}")
        self._vectors: dict[str, np.ndarray] = {}
        self._knows_names = PICTURE_TOWER in backbones
        self._beliefs: tuple[object, Beliefs | None] = (None, None)
        self._undoable: list[int] = []
        self._model_classes: list[str]

        self._model_classes, several = (
            self._worker.call("describe_model") if source else ([], False)
        )
        with self._editing():
            old = self.store.settings
            wanted = [old.renamed.get(name, name) for name in (*self._model_classes, *given)]
            changes = {
                "uses_names": old.uses_names or bool(given),
                "several": old.several or several,
            }
            if (new := self._settings(wanted, **changes)) != old or self.store.is_behind:
                self._commit({}, new)
                self._undoable.clear()
        if not wait:
            threading.Thread(target=self._read_in_background, daemon=True).start()
            return
        with progress("Reading photos", len(self.photos)) as advance:
            self._read(advance)

    @property
    def classes(self) -> list[str]:
        """The classes, in a lasting order."""
        used = {name for each in self.store.answers.values() for name in each.labels or ()}
        return list(dict.fromkeys([*self.store.settings.classes, *sorted(used)]))

    @property
    def several(self) -> bool:
        """Whether a photo may have several labels. It stays true while any has several, or none."""
        return self.store.several

    @several.setter
    def several(self, wanted: bool) -> None:
        with self._editing():
            self._commit({}, self._settings(several=wanted))
            if self.several and not wanted:
                raise InputError("Some photos have several labels, or none. Give each one, first.")

    @property
    def labels(self) -> dict[str, Any]:
        """What a person said: for each labelled photo its class, or a list if `several`."""
        with self.lock:
            self.store.sync()
            several, answers = self.several, sorted(self.store.answers.items())
            found = {self.photos.paths[row]: a.labels for row, a in answers if a.labels is not None}
            return {path: list(each) if several else each[0] for path, each in found.items()}

    def ask(self, count: int = 1, *, skip: Collection[PathLike] = ()) -> list[str]:
        """Choose the photos most worth labelling next, one of each burst at most.

        Args:
            count: How many. Fewer come when few are left.
            skip: Photos not to ask about.

        Returns:
            Their paths.
        """
        with self.lock:
            beliefs, order = self.beliefs(), self._unanswered(self._order, skip)
            rows = beliefs.ask(order, count) if beliefs else []
            unread = [r for r in order.tolist() if not (beliefs and r in beliefs.position)]
            return [self.photos.paths[row] for row in (rows + unread)[: max(count, 0)]]

    def audit(self, count: int = AUDIT_SIZE, *, skip: Collection[PathLike] = ()) -> list[str]:
        """Draw unlabelled photos at random. Label every one, by `tell(..., audit=True)`.

        Args:
            count: How many. The more, the narrower the interval of `estimate`.
            skip: Photos that are being answered already.

        Returns:
            Their paths.
        """
        with self.lock:
            beliefs, order = self.beliefs(), self._unanswered(self._audit_order, skip)
            rows = beliefs.at_random(order, max(count, 0)) if beliefs else []
            return [self.photos.paths[row] for row in rows]

    def tell(self, answers: Mapping[Any, Any], *, audit: bool = False) -> int:
        """Give labels. They are on disk when this returns.

        Args:
            answers: For each photo a class, new or not; a list of them; or None to unlabel it.
            audit: Whether the photos are those that `audit` drew.

        Returns:
            A number for `undo`.
        """
        with self._editing():
            known, found = set(self.classes), {}
            for photo, given in answers.items():
                is_list = isinstance(given, list | tuple | set | frozenset | np.ndarray)
                names = map(str, given if is_list else [given])
                labels = (name if name in known else checked_class(name) for name in names)
                answer = Answer() if given is None else Answer(tuple(dict.fromkeys(labels)))
                found[self.photos.row(photo)] = answer._replace(
                    is_audit=audit and given is not None
                )
            new = [name for answer in found.values() for name in answer.labels or ()]
            changes = {"audited": self._identity} if audit else {}
            return self._commit(found, self._settings(new, **changes))

    def leave_out(self, photos: Collection[PathLike]) -> int:
        """Mark photos as not to be used, and return a number for `undo`."""
        with self._editing():
            rows = map(self.photos.row, photos)
            return self._commit(dict.fromkeys(rows, Answer(is_left_out=True)), self._settings())

    def add_classes(self, names: str | Sequence[str]) -> int:
        """Add classes that have no photo yet, and return a number for `undo`."""
        with self._editing():
            return self._commit({}, self._settings(list(map(checked_class, parse_names(names)))))

    def rename(self, old: str, new: str) -> int:
        """Rename a class, or merge it into another, and return a number for `undo`."""
        with self._editing():
            if old not in (classes := self.classes):
                raise InputError(f"There is no class '{old}'. {suggest(old, classes)}")
            new = new if new in classes else checked_class(new)

            def swapped(names: Sequence[str]) -> list[str]:
                return list(dict.fromkeys(new if name == old else name for name in names))

            answers = {
                row: answer._replace(labels=tuple(swapped(answer.labels)))
                for row, answer in self.store.answers.items()
                if answer.labels and old in answer.labels
            }
            renamed = {k: new if v == old else v for k, v in self.store.settings.renamed.items()}
            refuse_two_spellings("The list of classes", set(swapped(classes)))
            changes = {"classes": swapped(classes), "renamed": {old: new} | renamed}
            return self._commit(answers, self.store.settings.model_copy(update=changes))

    def undo(self, number: int | None = None) -> list[str]:
        """Take back the last change, or the one with this number. Later answers stay.

        Returns:
            The photos whose answers changed.
        """
        with self._editing():
            step = self.store.step(number or (self._undoable or [0])[-1])
            if not step:
                raise InputError("There is nothing to undo.")
            rows, now = self.photos.rows, self.store.answers
            answers = {
                rows[name]: before
                for name, _, before, after in step.changes
                if name in rows and now.get(rows[name], Answer()) == after
            }
            is_latest = self.store.settings == step.settings
            done = self._commit(answers, step.settings_before if is_latest else self.store.settings)
            self._undoable = [each for each in self._undoable if each not in (step.number, done)]
            return [self.photos.paths[row] for row in answers]

    def guesses(self, top_k: int = 5) -> list[Prediction]:
        """Return a Prediction for each photo that was read and is to be used, in order of name.

        A photo that a person labelled has that label, with a probability of 1.
        """
        with self.lock:
            if not (beliefs := self.beliefs()) or not beliefs.fit.knows:
                raise InputError(
                    "There is nothing to guess from yet. Label photos of two classes, "
                    "or start from the classes' names or a model."
                )
            classes, several, found = beliefs.classes, self.several, []
            ids, scores = (each.tolist() for each in best_first(beliefs.probabilities, top_k))
            for row, at in sorted(beliefs.position.items()):
                if self.store.answers.get(row, Answer()).is_left_out:
                    continue
                names = [classes[each] for each in ids[at]]
                labels, confidence, _ = beliefs.guess(row) or ((), 0.0, False)
                found.append(
                    Prediction(
                        *(self.photos.paths[row], ids[at], names, scores[at]),
                        label=names[0],
                        probability=scores[at][0],
                        unfamiliar=bool(beliefs.unfamiliar[at]),
                        unsure=confidence < _SURE,
                        labels=list(labels) if several else None,
                        confidence=confidence,
                    )
                )
            return found

    def estimate(self) -> Estimate | None:
        """Say how many of the remaining guesses are right. It needs an audit of these photos.

        Only the last unbroken run of audit answers counts: any other label changes what remains.
        """
        with self.lock:
            beliefs, numbers = self.beliefs(), self.store.table.numbers
            audits, others = {}, []
            for row, answer in self.store.answers.items():
                if answer.is_audit:
                    audits[row] = numbers.get(row, 0)
                elif answer.labels is not None and row in numbers:
                    others.append(numbers[row])
            if not (beliefs and audits and self.store.settings.audited == self._identity):
                return None
            last = max(audits.values())
            start = max((each for each in others if each <= last), default=0)
            right = beliefs.audited([row for row, number in audits.items() if number > start])
            return None if right is None else Estimate(right, sum(n > last for n in others))

    def search(self, phrase: str, count: int = 60) -> list[str]:
        """Return the photos that fit a phrase best, in English or Chinese."""
        space = self.reader.space
        if not (space and space.meanings.size):
            raise InputError(
                "Finding by a phrase needs SigLIP 2." if space else "No photo has been read yet."
            )
        vector = self._worker.call("name_vectors", [phrase])[0]
        return self._nearest(lambda space: space.meanings @ vector, count)

    def similar(self, photo: PathLike, count: int = 60) -> list[str]:
        """Return the photos most like this one, which comes first."""
        row = self.photos.row(photo)
        if not self.reader.space or row not in self.reader.space.rows:
            raise InputError("That photo has not been read yet. Try again in a moment.")
        return self._nearest(lambda s: s.points @ s.points[s.rows == row][0], count)

    def new_groups(self) -> list[list[str]]:
        """Return groups of like photos that are unlike all that is known: perhaps new classes."""
        with self.lock:
            groups = beliefs.new_groups() if (beliefs := self.beliefs()) else []
            return [[self.photos.paths[row] for row in group.rows] for group in groups]

    def beliefs(self) -> Beliefs | None:
        """Return the model as fitted to the newest answers, once any photo has been read."""
        with self.lock:
            self.store.sync()
            return self._fitted()

    def save(self) -> None:
        """Bring labels.csv up to date, if there is one. The guesses in it may have changed."""
        with self._editing():
            if self.store.path.exists():
                self.store.save(self._guess_cells)

    def close(self) -> None:
        """Stop reading photos. The labels are saved already."""
        self._closing()

    def __enter__(self) -> "Labeller":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fitted(self) -> Beliefs | None:
        space = self.reader.space
        state = self.store.version, len(space or ()), len(self._vectors)
        if space and self._beliefs[0] != state:
            classes = self.classes
            priors = [prior for prior in self._priors(space, classes) if prior.probabilities.any()]
            self._beliefs = state, Beliefs(space, self.store.answers, classes, priors, self.several)
        return self._beliefs[1]

    def _priors(self, space: Any, classes: list[str]) -> Iterator[Prior]:
        renamed = self.store.settings.renamed

        def by_class(names: Sequence[str], probabilities: np.ndarray) -> np.ndarray:
            now = [name if name in classes else renamed.get(name) for name in names]
            return probabilities @ np.array([[a == b for b in classes] for a in now], np.float32)

        if self._model_classes:
            yield Prior(by_class(self._model_classes, space.model_scores), _MODEL_WEIGHT)
        if len(vectors := self._vectors) > 1 and space.meanings.size:
            logits = LOGIT_SCALE * space.meanings @ np.stack(list(vectors.values())).T
            yield Prior(by_class(list(vectors), names_prior(logits)), _NAMES_WEIGHT)

    def _guess_cells(self) -> Iterator[Guess]:
        beliefs = self._fitted()

        def cells(row: int) -> Guess:
            if not (guess := beliefs and beliefs.guess(row)):
                return "", "", ""
            return "burst" if guess[2] else "model", cell_of(guess[0]), f"{guess[1]:.2f}"

        return map(cells, range(len(self.photos)))

    def _nearest(self, score: Any, count: int) -> list[str]:
        with self.lock:
            beliefs = self.beliefs()
            assert beliefs
            return [self.photos.paths[row] for row in beliefs.nearest(score(beliefs.space), count)]

    def _unanswered(self, order: np.ndarray, skip: Collection[PathLike]) -> np.ndarray:
        closed = [*self.store.answers, *self.reader.unreadable, *map(self.photos.row, skip)]
        return order[~np.isin(order, closed)]

    @contextmanager
    def _editing(self) -> Iterator[None]:
        with self.lock, self.store.editing():
            yield

    def _settings(self, more_classes: Sequence[str] = (), **changes: Any) -> Settings:
        classes = list(dict.fromkeys([*(known := self.classes), *more_classes]))
        if len(classes) > len(known):
            refuse_two_spellings("The list of classes", set(classes))
        return self.store.settings.model_copy(update={"classes": classes, **changes})

    def _commit(self, answers: Mapping[int, Answer], settings: Settings) -> int:
        had_problem = self.store.problem
        self._undoable.append(number := self.store.commit(answers, settings, self._guess_cells))
        if self.store.problem and not had_problem:
            warn(f"{self.store.problem} Your answers are kept, and will be written when it can be.")
        return number

    def _read(self, advance: Any = lambda _: None) -> None:
        is_first = np.isin(self._order, list(self.store.answers))
        is_first &= is_first.cumsum() <= _LABELLED_FIRST
        shown = 0

        def after_each() -> None:
            nonlocal shown
            advance(self.reader.done - shown)
            shown = self.reader.done

        self._read_names()
        self.reader.run(self._order[np.argsort(~is_first, kind="stable")], after_each)
        self.save()
        self.is_reading = False

    def _read_names(self) -> None:
        if self._knows_names and self.store.settings.uses_names:
            names = self.classes
            try:
                vectors = self._worker.call("name_vectors", names)
                self._vectors = dict(zip(names, vectors, strict=True))
            except DownloadError as error:
                warn(f"No guesses from the names {some(names)}, until photos are labelled. {error}")
            self._worker.rest()  # the text tower's memory is needed for the photos

    def _read_in_background(self) -> None:
        try:
            self._read()
        except (InputError, OSError) as error:
            if self._closing.alive:
                self.failure = str(error)
                warn(self.failure)
        finally:
            self.is_reading = False
