"""What travels with a model's weights, in the model file and in every export."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from paddlecls.data.transforms import Preprocess
from paddlecls.errors import InputError, suggest
from paddlecls.evaluation.predictions import Outputs
from paddlecls.tasks import TASKS, Task

FORMAT_VERSION = 2
Label = str | int | float | bool


def check_classes(key: str, names: Iterable[str], classes: list[str]) -> None:
    """Refuse a recipe's key that names a class which is not there."""
    for name in (name for name in names if name not in classes):
        raise InputError(f"{key}: there is no class '{name}'. {suggest(name, classes)}")


class Card(BaseModel):
    """All that is needed to use a network rightly."""

    model_config = ConfigDict(frozen=True)

    description: str  # the network, in words
    has_own_layer: bool = False  # oneDNN gets some graphs wrong, so it never runs a user's
    trained_on: str
    kind: Literal["single_label", "multi_label"] = "single_label"
    classes: list[str]
    label_type: Literal["str", "int", "float", "bool"] = "str"
    preprocess: Preprocess
    unfamiliar_below: float
    unsure_below: float = 0.0  # the confidence; above 1 where no answer is sure
    thresholds: dict[str, float] = {}
    strict: list[str] = []  # the classes whose thresholds were set by hand

    @classmethod
    def read(cls, stored: Any, origin: object) -> "Card":
        """Check a card from a file."""
        if not isinstance(stored, dict) or not isinstance(stored.get("format_version"), int):
            raise InputError(
                f"{origin} is not a paddlecls model. Give a run's folder, "
                "its model.safetensors, or an export."
            )
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{origin} has format version {stored['format_version']}, and this paddlecls reads "
                f"up to {FORMAT_VERSION}. Upgrade paddlecls."
            )
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            raise InputError(
                f"{origin} is damaged: its '{error.errors()[0]['loc'][0]}' is wrong. Copy it again."
            ) from error

    def stored(self) -> dict[str, Any]:
        """Return what `read` takes."""
        return {"format_version": FORMAT_VERSION, **self.model_dump(mode="json")}

    def title(self, path: object) -> str:
        """Say which model this is."""
        about = f"{self.description}; trained on {self.trained_on}"
        return f"{path} ({about})" if path else about

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each picture's answer."""
        return self.task.decide(probabilities, self.thresholds, self.strict)

    def outputs(
        self, probabilities: np.ndarray, familiarity: np.ndarray, features: np.ndarray
    ) -> Outputs:
        """Apply the thresholds and the unfamiliar mark to what the network gave."""
        answers = self.decide(probabilities)
        unsure = self.task.confidence(probabilities, answers) < self.unsure_below
        return Outputs(
            probabilities, answers, familiarity < self.unfamiliar_below, unsure, features
        )

    def with_thresholds(self, thresholds: Mapping[str, float]) -> "Card":
        """Return the card with some classes' thresholds replaced."""
        check_classes("decision.threshold", thresholds, self.classes)
        changed = {"thresholds": self.thresholds | dict(thresholds)}
        return self.model_copy(update=changed | {"strict": sorted({*self.strict, *thresholds})})

    @property
    def task(self) -> Task:
        """What the model was trained to do."""
        return TASKS[self.kind](self.classes)

    @property
    def labels(self) -> list[Any]:
        """The classes, in the type in which they were given."""
        read = {"str": str, "int": int, "float": float, "bool": "True".__eq__}[self.label_type]
        return list(map(read, self.classes))  # type: ignore[call-overload]
