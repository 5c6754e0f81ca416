"""A trained model, however it was made and whichever backend runs it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from paddlecls.config import load_recipe
from paddlecls.data.decoding import Picture
from paddlecls.data.memory import find_pictures
from paddlecls.errors import InputError, PictureError
from paddlecls.evaluation.predictions import Outputs, best_first
from paddlecls.evaluation.thresholds import decide
from paddlecls.inference.backends import Backend
from paddlecls.inference.card import Card
from paddlecls.inference.graphs import Graph
from paddlecls.parallel import batched, ordered_map

if TYPE_CHECKING:
    from paddle import nn

    from paddlecls.evaluation.metrics import Evaluation


@dataclass(frozen=True)
class Prediction:
    """The answer for one picture. The lists are PaddleClas's fields, best first."""

    file_name: str
    class_ids: list[int]
    label_names: list[str]
    scores: list[float]
    label: str  # the likeliest class, unless another reached its `decision.recall` threshold
    probability: float  # of `label`
    unfamiliar: bool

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
        return dict(vars(self))


@dataclass(frozen=True, repr=False)
class Classifier:
    """Predicts and evaluates. Get one from `paddlecls.train` or `paddlecls.load`."""

    path: Path
    card: Card
    backend: Backend
    layer: "nn.Layer | None" = None  # normalised pictures to [probabilities, familiarity, features]
    graph: Graph | None = None  # the same, where the model holds a graph and no Layer
    device: str = "cpu"

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the probabilities."""
        return self.card.classes

    @property
    def title(self) -> str:
        """Which model this is, for results and plots."""
        return f"{self.path} ({self.card.description}; trained on {self.card.trained_on})"

    def predict(self, pictures: Any, top_k: int = 5) -> list[Prediction]:
        """Classify files, folders, archives, PIL pictures or RGB arrays. A broken one raises."""
        predictions = []
        for result in self.stream(find_pictures(pictures), top_k):
            if isinstance(result, PictureError):
                raise result
            predictions.append(result)
        return predictions

    def stream(self, pictures: Any, top_k: int = 5) -> Iterator[Prediction | PictureError]:
        """Yield each picture's result or error in order, in constant memory."""
        if top_k < 1:
            raise InputError(f"top_k is {top_k}. Ask for 1 class or more.")
        size = max(32, 2 * self.backend.batch_size)
        # The next round is decoded while the network runs, as far as the backend frees the GIL.
        for batch in batched(ordered_map(self._decode, find_pictures(pictures), ahead=size), size):
            good = [each for each in batch if not isinstance(each, PictureError)]
            answers = iter(self.answer(*zip(*good, strict=True), top_k=top_k) if good else ())
            yield from (each if isinstance(each, PictureError) else next(answers) for each in batch)

    def answer(
        self, names: Sequence[str], pixels: Sequence[Any], *, top_k: int
    ) -> list[Prediction]:
        """Classify pictures that are already decoded and resized."""
        probabilities, unfamiliar, _ = self.outputs(np.stack(pixels))
        ids, scores = (each.tolist() for each in best_first(probabilities, top_k))
        decided = decide(probabilities, self.card.thresholds_by_id)
        return [
            Prediction(
                name,
                ids[at],
                [self.classes[each] for each in ids[at]],
                scores[at],
                self.classes[decided[at]],
                float(probabilities[at, decided[at]]),
                bool(unfamiliar[at]),
            )
            for at, name in enumerate(names)
        ]

    def outputs(self, pixels: np.ndarray) -> Outputs:
        """Run the network on resized pictures, bytes of shape (N, height, width, 3)."""
        probabilities, familiarity, features = self.backend(self.card.preprocess.normalise(pixels))
        return Outputs(probabilities, familiarity < self.card.unfamiliar_below, features)

    def evaluate(
        self,
        source: Any = None,
        labels: Any = None,
        overrides: Mapping[str, Any] | Iterable[str] = (),
    ) -> "Evaluation":
        """Score labelled pictures, or with no source return the figures of the model's run."""
        from paddlecls.inference.evaluating import evaluate_source
        from paddlecls.runs import Run

        if source is None:
            return Run.holding(self.path).evaluation()
        return evaluate_source(self, load_recipe(None, overrides).data, source, labels).evaluation

    def _decode(self, picture: Picture) -> tuple[str, np.ndarray] | PictureError:
        try:
            return picture.name, self.card.preprocess.pixels(picture)
        except PictureError as error:
            return error

    def __repr__(self) -> str:
        return f"<Classifier {self.title}>"
