"""The models that are compared, and what their runs recorded."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from paddlecls.config.schema import PROBE_KEYS, Config
from paddlecls.errors import InputError
from paddlecls.evaluation.predictions import Predictions
from paddlecls.inference.classifier import Classifier
from paddlecls.runs import Run
from paddlecls.tasks import Task


@dataclass(frozen=True)
class Entrant:
    """A model, under the name that the user gave."""

    name: str
    model: Classifier

    @cached_property
    def run(self) -> Run | None:
        """The run that holds it, if any does."""
        return Run.around(self.model.path)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Its run's metrics.json."""
        return json.loads((self.run.folder / "metrics.json").read_bytes()) if self.run else {}

    @cached_property
    def stored(self) -> Predictions | None:
        """Its run's held-out or out-of-fold predictions."""
        return self.run.evaluation().predictions if self.run and self.metrics["count"] else None


def open_entrants(given: Sequence[Any], device: str) -> list[Entrant]:
    """Open runs, model files and exports, and refuse what can't be compared."""
    if isinstance(given, str | os.PathLike | Classifier) or not len(given):
        raise InputError("Give a list of the models to compare, as in ['runs/a', 'runs/b'].")
    entrants: list[Entrant] = []
    for number, each in enumerate(given, 1):
        if not isinstance(each, Classifier):
            entrant = Entrant(str(Path(each)), Classifier.load(each, device))
        else:
            run = Run.around(each.path)
            entrant = Entrant(str(run.folder if run else each.path or f"model {number}"), each)
        if type(entrant.model.card.task) is not Task:
            raise InputError(
                f"{entrant.name} gives several labels a picture, and compare takes models of one "
                "class a picture. Run eval on each instead."
            )
        if entrant.name in (other.name for other in entrants):
            raise InputError(f"{entrant.name} is named twice. Name each model once.")
        entrants.append(entrant)
    return entrants


def differing_settings(entrants: Sequence[Entrant]) -> dict[str, list[str]]:
    """Return each recipe key on which the runs differ, with every model's value as text."""
    settings = [_settings(entrant.run.config) if entrant.run else {} for entrant in entrants]
    return {
        key: [each.get(key, "–") for each in settings]
        for key in max(settings, key=len)
        if len({each[key] for each in settings if key in each}) > 1
    }


def _settings(recipe: Config) -> dict[str, str]:
    """The default trainer has no epochs or optimiser, whatever its config.yaml lists."""
    values = recipe.flattened() | {"train.method": recipe.method}
    if recipe.method == "probe":
        for section, used in PROBE_KEYS.items():
            idle = type(getattr(recipe, section)).model_fields.keys() - used
            values = {k: v for k, v in values.items() if k.removeprefix(f"{section}.") not in idle}
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in values.items()
    }
