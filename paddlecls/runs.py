"""A run's folder: making one that overwrites nothing, finding one again, and its results."""

import contextlib
import hashlib
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paddlecls.arrays import Weights, read_arrays, write_arrays
from paddlecls.config import Config, dump_recipe, load_recipe
from paddlecls.config.recipes import recipe_identity, recipe_name
from paddlecls.data.readers.trees import RUN_MARK
from paddlecls.errors import InputError
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Origin
from paddlecls.evaluation.proportions import Proportion
from paddlecls.files import cache_folder, new_folder, safe_name, write_json, write_text
from paddlecls.tasks import TASKS, Task

RUNS = Path("runs")
MODEL_FILE = "model.safetensors"
_PREDICTIONS_FILE = "predictions.safetensors"


class RunName(NamedTuple):
    """What a run is filed under."""

    name: str  # of its recipe, or else of its source
    recipe: str | None = None  # which recipe of that name

    @classmethod
    def of_recipe(cls, recipe: str | os.PathLike[str]) -> "RunName":
        """Return the name of a recipe's runs."""
        return cls(recipe_name(recipe), recipe_identity(recipe))


def check_vacant(out: Path | None, advice: str = "Name a new folder.") -> None:
    """Refuse a folder that already holds anything, or in which nothing could be written."""
    nearest = next(p for p in (out or RUNS, *(out or RUNS).absolute().parents) if p.exists())
    if nearest != out and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Nothing can be written in {nearest}. Name another folder with --out.")
    if not out or not out.exists():
        return
    # A run killed in its first moments leaves only these.
    if not out.is_dir() or any(
        p.name != RUN_MARK and p.suffix != ".partial" for p in out.iterdir()
    ):
        raise InputError(f"{out} already exists and nothing is ever overwritten. {advice}")


def results_folder(name: str, out: Path | None, about: object = None) -> Path:
    """Make `out`, or else a new folder under runs/, marked as ours."""
    check_vacant(out)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    folder = out or new_folder(RUNS / safe_name(name))
    write_json(folder / RUN_MARK, about)
    return folder


@dataclass(frozen=True)
class Run:
    """One training run on disk."""

    folder: Path

    @classmethod
    def create(cls, name: RunName, out: Path | None, config: Config, data_digest: str) -> "Run":
        """Start a run."""
        about = {**name._asdict(), "started": time.time(), "data": data_digest}
        run = cls(results_folder(name.name, out, about))
        write_text(run.folder / "config.yaml", dump_recipe(config))
        # Without the cache, only -c cannot find this run.
        with contextlib.suppress(OSError), _runs_elsewhere().open("ab") as listing:
            listing.write(os.fsencode(out.absolute()) + b"\n" if out else b"")
        return run

    @classmethod
    def named(cls, name: RunName) -> "list[Run]":
        """Return the runs of a recipe or source that were started from here, newest first."""
        folders = list(RUNS.glob("*"))
        with contextlib.suppress(OSError):
            folders += map(Path, map(os.fsdecode, _runs_elsewhere().read_bytes().splitlines()))
        found = [run for run in map(cls, folders) if run._is_named(name)]
        return sorted(found, key=lambda run: -run.about["started"])

    @classmethod
    def around(cls, model: Path | None) -> "Run | None":
        """Return the finished run in which a model file lies, if there is one."""
        is_in_run = model and model.name == MODEL_FILE and cls(model.parent).is_finished
        return cls(model.parent) if model and is_in_run else None

    @classmethod
    def holding(cls, model: Path | None) -> "Run":
        """The same, for one that must be there."""
        if run := cls.around(model):
            return run
        raise InputError(
            f"{model or 'The model'} is not in a finished run's folder, so it has no evaluation "
            "pictures. Name some pictures."
        )

    @property
    def about(self) -> dict[str, Any]:
        """The run's name, starting time and data; nothing if this folder is no run."""
        mark = self.folder / RUN_MARK
        return (json.loads(mark.read_bytes()) if mark.is_file() else None) or {}

    @property
    def config(self) -> Config:
        """The recipe, with every key."""
        return load_recipe(self.folder / "config.yaml")

    @property
    def is_finished(self) -> bool:
        """Whether training ran to its end. metrics.json is written last."""
        return (self.folder / "metrics.json").is_file() and bool(self.about)

    def keep_evaluation(self, evaluation: Evaluation) -> None:
        """Store the held-out or out-of-fold predictions."""
        arrays, header = evaluation.predictions.stored()
        about = {key: getattr(evaluation, key) for key in ("model", "data", "thresholds", "notes")}
        other = evaluation.other_scenes
        header |= {
            "about": about,
            "other_scenes": None if other is None else other.__getnewargs__(),
        }
        header["task"] = next(n for n, t in TASKS.items() if t.evaluation_class is type(evaluation))
        write_arrays(self.folder / _PREDICTIONS_FILE, arrays, header)
        evaluation.predictions.write_csv(self.folder / "predictions.csv", str(self.folder))

    def evaluation(self) -> Evaluation:
        """Return the figures from the stored predictions."""
        if not (path := self.folder / _PREDICTIONS_FILE).is_file():
            raise InputError(
                f"The run {self.folder} had no pictures to score. Name some labelled pictures."
            )
        arrays, header = read_arrays(path)
        if "origin" not in header:
            _upgrade_predictions(arrays, header)
        other = header.get("other_scenes")
        task = TASKS[header.get("task", Task.name)]
        return task.evaluation_class(
            task.predictions_class.restored(arrays, header),
            **header["about"],
            other_scenes=Proportion(*other) if other else None,
        )

    def tidy(self) -> None:
        """Remove the unfinished files that a killed process left."""
        for path in self.folder.glob(".*.partial"):
            path.unlink()

    def _is_named(self, name: RunName) -> bool:
        about = self.about
        if about.get("name") != name.name or "recipe" in about:
            return (about.get("name"), about.get("recipe")) == name
        # Format 1 did not record the recipe, so the trainer has to tell.
        with contextlib.suppress(InputError):
            return self.config.method == load_recipe(name.recipe).method
        return False


def _upgrade_predictions(arrays: Weights, header: dict[str, Any]) -> None:
    """Bring the predictions of format 1 to today's names."""
    basis = header["about"].pop("basis")
    header["origin"] = next(origin.value for origin in Origin if str(origin) == basis)
    answers = arrays["answers"] = arrays.pop("decided")
    arrays["groups"] = arrays.pop("units")
    is_answer = arrays["top_ids"] == answers[:, None]
    arrays["answer_scores"] = np.where(is_answer, arrays["top_scores"], 0).sum(1)


def _runs_elsewhere() -> Path:
    """The list of runs that were started from this folder with --out."""
    return cache_folder("runs") / hashlib.sha256(os.fsencode(Path.cwd())).hexdigest()[:16]
