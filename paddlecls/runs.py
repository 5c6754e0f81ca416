"""A run's folder: making one that overwrites nothing, finding one again, and its results."""

import hashlib
import json
import os
import time
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from paddlecls.config import Config, dump_recipe, load_recipe
from paddlecls.data.readers.trees import RUN_MARK
from paddlecls.errors import InputError
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Predictions
from paddlecls.files import cache_folder, new_folder, safe_name, write_json, write_text

RUNS = Path("runs")


def check_vacant(out: Path | None, advice: str = "Name a new folder.") -> None:
    """Refuse a folder that already holds anything."""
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
    def create(cls, name: str, out: Path | None, config: Config, data_digest: str) -> "Run":
        """Start a run, filed under the `name` of its recipe or source."""
        about = {"name": name, "started": time.time(), "data": data_digest}
        run = cls(results_folder(name, out, about))
        write_text(run.folder / "config.yaml", dump_recipe(config))
        if out:
            with _runs_elsewhere().open("ab") as listing:
                listing.write(os.fsencode(out.absolute()) + b"\n")
        return run

    @classmethod
    def named(cls, name: str) -> "list[Run]":
        """Return the runs of a recipe that were started from this folder, newest first."""
        elsewhere = (
            _runs_elsewhere().read_bytes().splitlines() if _runs_elsewhere().exists() else []
        )
        runs = map(cls, [*RUNS.glob("*"), *(Path(os.fsdecode(line)) for line in elsewhere)])
        found = [run for run in runs if run.about.get("name") == name]
        return sorted(found, key=lambda run: -run.about["started"])

    @classmethod
    def holding(cls, model: Path) -> "Run":
        """Return the finished run in which a model file lies."""
        run = cls(model.parent)
        if not run.is_finished or model.name != "model.safetensors":
            raise InputError(
                f"{model} is not in a finished run's folder, so it has no evaluation pictures. "
                "Name some pictures."
            )
        return run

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
        about = {field.name: getattr(evaluation, field.name) for field in fields(evaluation)[1:]}
        evaluation.scored.save(self.folder / "predictions.safetensors", about)
        evaluation.scored.write_csv(self.folder / "predictions.csv", str(self.folder))

    def evaluation(self) -> Evaluation:
        """Return the figures from the stored predictions."""
        if not (path := self.folder / "predictions.safetensors").is_file():
            raise InputError(
                f"The run {self.folder} had no pictures to score. Name some labelled pictures."
            )
        scored, about = Predictions.load(path)
        return Evaluation(scored, **about)


def _runs_elsewhere() -> Path:
    """The list of runs that were started from this folder with --out."""
    return cache_folder("runs") / hashlib.sha256(os.fsencode(Path.cwd())).hexdigest()[:16]
