"""A trained model, however it was made and whichever backend runs it."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from paddlecls.arrays import Weights, concatenated, write_arrays
from paddlecls.config import load_recipe
from paddlecls.config.recipes import Overrides, parse_overrides
from paddlecls.data.decoding import Picture
from paddlecls.data.memory import class_name, find_pictures, read_memory
from paddlecls.data.scanned import ScannedSet
from paddlecls.errors import InputError, PictureError
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Outputs, best_first
from paddlecls.evaluation.scoring import FeatureSample, evaluate, predict_rows
from paddlecls.inference.card import Label
from paddlecls.inference.io import Parts, find_model, read_model
from paddlecls.inference.unseen import find_unseen, read_with_groups_of
from paddlecls.parallel import batched, ordered_map, spans
from paddlecls.runs import Run

if TYPE_CHECKING:
    from paddle import nn


@dataclass(frozen=True)
class Prediction:
    """The answer for one picture.

    Attributes:
        file_name: The picture's path, or a name for one that has none.
        class_ids: The numbers of the likeliest classes, best first.
        label_names: Their names.
        scores: Their probabilities.
        label: The answer, in the type that training was given. It is the likeliest class, unless
            another reached its `decision.recall` threshold.
        probability: The probability of `label`.
        unfamiliar: Whether the picture is unlike the training pictures.
        unsure: Whether the model is too little confident to be right 99% of the time.
        labels: For a model of several labels a picture, those that apply, likeliest first.
            `label` is then the first of them, or the likeliest class if none applies.
        confidence: The chance that the whole answer is right: `probability`, for one class.
    """

    file_name: str
    class_ids: list[int]
    label_names: list[str]
    scores: list[float]
    label: Label
    probability: float
    unfamiliar: bool
    unsure: bool = False
    labels: list[Label] | None = None
    confidence: float = 1.0

    @property
    def label_name(self) -> str:
        """The answer as text. Several labels are parted by semicolons, and none is []."""
        return ";".join(self.applying) or "[]"

    @property
    def applying(self) -> list[str]:
        """The names of the classes in the answer."""
        return list(map(class_name, [self.label] if self.labels is None else self.labels))

    def first(self, top_k: int) -> "Prediction":
        """Keep only the first guesses."""
        return replace(
            self,
            class_ids=self.class_ids[:top_k],
            label_names=self.label_names[:top_k],
            scores=self.scores[:top_k],
        )

    def as_dict(self) -> dict[str, Any]:
        """Return plain values."""
        return {key: value for key, value in vars(self).items() if value is not None}


class Classifier:
    """Predicts and evaluates. Get one from `paddlecls.train` or `paddlecls.load`.

    It can be pickled, copied and used from several threads. Wherever it takes pictures, they can
    be one or many of: a path, a folder, an archive, a file's bytes, an open file, a PIL picture or
    an RGB array; or a pandas column of those.

    Attributes:
        classes: The labels, in the order of the probabilities.
        path: The file that it came from, if any.
        device: Where it runs.
    """

    def __init__(
        self, parts: Parts, path: Path | None = None, evaluation: Evaluation | None = None
    ) -> None:
        self.parts, self.path, self._evaluation = parts, path, evaluation
        self.card, self.device = parts.card, parts.device
        self.classes: list[Any] = self.card.labels
        self.backend = parts.backend(path or "The model")

    @classmethod
    def load(cls, place: str | os.PathLike[str], device: str = "auto") -> "Classifier":
        """The same as `paddlecls.load`."""
        path = find_model(place)
        parts = read_model(path, load_recipe(None, {"device": device}).device)
        return cls(parts, path.parent if path.suffix == ".yml" else path)

    @property
    def layer(self) -> "nn.Layer | None":
        """The network as a Paddle Layer. An export, or your own Layer once saved, has none."""
        return self.parts.layer

    @property
    def title(self) -> str:
        """Which model this is, for results and plots."""
        return self.card.title(self.path)

    def predict(self, pictures: Any, top_k: int = 5, *, bgr: bool = False) -> list[Prediction]:
        """Classify pictures.

        Args:
            pictures: One picture or many.
            top_k: How many of the likeliest classes each Prediction lists.
            bgr: Whether arrays have blue first, as OpenCV's frames do.

        Returns:
            A Prediction for each picture. A broken picture raises InputError.

        Example:
            >>> model.predict("new.jpg")[0].label
        """
        predictions = []
        for result in self.stream(pictures, top_k, bgr=bgr):
            if isinstance(result, PictureError):
                raise result
            predictions.append(result)
        return predictions

    def stream(
        self, pictures: Any, top_k: int = 5, *, bgr: bool = False
    ) -> Iterator[Prediction | PictureError]:
        """Classify pictures lazily, in constant memory.

        Args:
            pictures: One picture or many.
            top_k: How many of the likeliest classes each Prediction lists.
            bgr: Whether arrays have blue first.

        Returns:
            For each picture in order, its Prediction, or the error if it is broken.

        Example:
            >>> labels = [each.label for each in model.stream("more/")]
        """
        if top_k < 1:
            raise InputError(f"top_k is {top_k}. Ask for 1 class or more.")
        for batch in self._decoded(pictures, bgr):
            good = [each for each in batch if not isinstance(each, PictureError)]
            answers = iter(self.answer(*zip(*good, strict=True), top_k=top_k) if good else ())
            yield from (each if isinstance(each, PictureError) else next(answers) for each in batch)

    def predict_proba(self, pictures: Any, *, bgr: bool = False) -> np.ndarray:
        """Give every class's probability.

        Args:
            pictures: One picture or many.
            bgr: Whether arrays have blue first.

        Returns:
            An array of (pictures, classes), with columns in the order of `classes`.

        Example:
            >>> model.predict_proba(["a.jpg", "b.jpg"]).max(axis=1)
        """
        return self._gather(pictures, bgr, "probabilities")

    def embed(self, pictures: Any, *, bgr: bool = False) -> np.ndarray:
        """Give the features by which the model sees pictures.

        Args:
            pictures: One picture or many.
            bgr: Whether arrays have blue first.

        Returns:
            An array of (pictures, width). Rows have length one, so a product is a cosine.

        Example:
            >>> a, b = model.embed(["a.jpg", "b.jpg"])
            >>> similarity = a @ b
        """
        return self._gather(pictures, bgr, "features")

    def evaluate(
        self,
        source: Any = None,
        labels: Any = None,
        overrides: Overrides = (),
        *,
        bgr: bool = False,
    ) -> Evaluation:
        """Score the model on labelled pictures. Those that trained it are left out.

        Args:
            source: Anything that `train` takes. Without it, the figures are those of training.
            labels: A label for each picture, if `source` is a list of pictures.
            overrides: How to read the source, as in `{"data.group": "camera"}`.
            bgr: Whether arrays have blue first.

        Returns:
            The figures.

        Example:
            >>> print(model.evaluate("more_photos/").right)
        """
        if source is None:
            stored = self._evaluation or Run.holding(self.path).evaluation()
            if stored.thresholds == self.card.thresholds:
                return stored
            return replace(
                stored,
                predictions=stored.predictions.decided_anew(self.card.decide),
                thresholds=self.card.thresholds,
                notes=["The thresholds were changed by hand, so no recall is promised."],
                other_scenes=None,
            )
        if bgr:
            several = self.card.task.reading.get("multi_label")
            source = read_memory(source, labels, bgr=True, several=several, known=self.card.classes)
        return self.score(self.read(source, labels, overrides))[0]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the whole model as one file, which `paddlecls.load` opens.

        Args:
            path: A new file, whose name ends in .safetensors.

        Returns:
            The path.

        Example:
            >>> model.save("model.safetensors")
        """
        file = Path(path)
        if file.suffix != ".safetensors":
            raise InputError(f"{file} should end in .safetensors. For other formats, use export.")
        if file.exists():
            raise InputError(f"{file} already exists and nothing is overwritten. Name a new file.")
        file.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(file, *self.parts.stored())
        return file

    def with_thresholds(self, thresholds: Mapping[Any, float]) -> "Classifier":
        """Set some classes' thresholds by hand, without training again.

        Args:
            thresholds: For a class, the probability from which it is the answer, and below
                which it is not.

        Returns:
            Another Classifier. This one and its file stay as they are.

        Example:
            >>> print(model.with_thresholds({"cat": 0.2}).evaluate().right)
        """
        named = {class_name(label): value for label, value in thresholds.items()}
        checked = load_recipe(None, {"decision.threshold": named}).decision.threshold
        changed = copy.copy(self)
        changed.card = self.card.with_thresholds(checked)
        changed.parts = replace(self.parts, card=changed.card)
        return changed

    def read(self, source: Any, labels: Any = None, overrides: Overrides = ()) -> ScannedSet:
        """Read labelled pictures for `score`, in the groups that the model's run had."""
        keys, run = parse_overrides(overrides), Run.around(self.path)
        group = run.config.data.group if run and "data.group" not in keys else None
        # A level would turn any set's class folders into groups, unless the classes' is given too.
        if isinstance(group, int) and "data.class_level" not in keys:
            group = None
        return read_with_groups_of(group, self.card, load_recipe(None, keys).data, source, labels)

    def score(self, data: ScannedSet) -> tuple[Evaluation, FeatureSample]:
        """Score the pictures of a set that did the least for the model."""
        unseen = find_unseen(data, self.parts.fingerprints)
        self.backend.expect(len(unseen.rows))
        predictions, sample = predict_rows(
            self.card.task.predictions_class,
            data,
            unseen.rows,
            lambda rows: self.outputs(data.scan.pixels(rows)),
            unseen.origin,
        )
        helped = {"a look-alike": unseen.look_alikes}
        evaluation = evaluate(
            self.card.task.evaluation_class,
            predictions,
            data,
            self.title,
            self.card.thresholds,
            unseen.notes,
            helped,
            seen=unseen.trained,
        )
        return evaluation, sample

    def answer(
        self, names: Sequence[str], pixels: Sequence[Any], *, top_k: int
    ) -> list[Prediction]:
        """Classify pictures that are already decoded and resized."""
        found = self.outputs(np.stack(pixels))
        ids, scores = (each.tolist() for each in best_first(found.probabilities, top_k))
        predictions, task = [], self.card.task
        confidence = task.confidence(found.probabilities, found.answers).tolist()
        for at, name in enumerate(names):
            main, applying = task.named(found.probabilities[at], found.answers[at])
            predictions.append(
                Prediction(
                    name,
                    ids[at],
                    [self.card.classes[each] for each in ids[at]],
                    scores[at],
                    self.classes[main],
                    float(found.probabilities[at, main]),
                    bool(found.unfamiliar[at]),
                    bool(found.unsure[at]),
                    None if applying is None else [self.classes[each] for each in applying],
                    confidence[at],
                )
            )
        return predictions

    def outputs(self, pixels: np.ndarray) -> Outputs:
        """Run the network on resized pictures, bytes of shape (N, height, width, 3)."""
        batches = (pixels[span] for span in spans(len(pixels), 4 * self.backend.batch_size))
        found = concatenated(self.backend(self.card.preprocess.normalise(b)) for b in batches)
        return self.card.outputs(*found)

    def _gather(self, pictures: Any, bgr: bool, output: str) -> np.ndarray:
        found = []
        for batch in self._decoded(pictures, bgr):
            for error in (each for each in batch if isinstance(each, PictureError)):
                raise error
            found.append(getattr(self.outputs(np.stack([pixels for _, pixels in batch])), output))
        if not found:
            blank = np.zeros((1, *self.card.preprocess.size, 3), np.uint8)
            found.append(getattr(self.outputs(blank), output)[:0])
        return np.concatenate(found)

    def _decoded(self, pictures: Any, bgr: bool) -> Iterator[list[Any]]:
        def decode(picture: Picture) -> tuple[str, np.ndarray] | PictureError:
            try:
                return picture.name, self.card.preprocess.pixels(picture)
            except PictureError as error:
                return error

        size = max(32, 4 * self.backend.batch_size)
        # The next round is decoded while the network runs, as far as the backend frees the GIL.
        return batched(ordered_map(decode, find_pictures(pictures, bgr=bgr), ahead=size), size)

    def __copy__(self) -> "Classifier":
        """A shallow copy shares the network."""
        shallow = object.__new__(Classifier)
        vars(shallow).update(vars(self))
        return shallow

    def __reduce__(self) -> tuple[Any, ...]:
        device = "cpu" if self.device == "cpu" else "auto"  # the other process may have no GPU
        return _unpickle, (*self.parts.stored(), device, self.path, self._evaluation)

    def __repr__(self) -> str:
        return f"<Classifier {self.title}>"


def _unpickle(
    arrays: Weights, header: Any, device: str, path: Path | None, evaluation: Evaluation | None
) -> Classifier:
    return Classifier(Parts.restored(arrays, header, "The pickle", device), path, evaluation)
