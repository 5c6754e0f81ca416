"""One training run from start to end: read, train, save, report."""

import json
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from paddlecls import distributed
from paddlecls.config import Config
from paddlecls.console import count, notice
from paddlecls.data.imageset import ImageSet
from paddlecls.data.readers.lists import write_lists
from paddlecls.data.scanned import ScannedSet
from paddlecls.files import write_json
from paddlecls.inference.classifier import Classifier
from paddlecls.parallel import cores
from paddlecls.report.findings import Findings
from paddlecls.report.page import write_report
from paddlecls.report.visualdl_log import open_board, view_command
from paddlecls.runs import MODEL_FILE, Run, RunName
from paddlecls.tasks import task_of
from paddlecls.training import resume
from paddlecls.training.starting import Start
from paddlecls.training.trainer import Fit, Monitor, Trainer


def run_training(
    trainer: Trainer, images: ImageSet, name: RunName, out: Path | None, resumed: Run | None
) -> Classifier:
    """Train, and return the model. Of several processes, only the first writes."""
    started = time.monotonic()
    where = f"cpu, {count(cores(), 'thread')}" if trainer.device == "cpu" else trainer.device
    shared = f", in each of {distributed.size()} processes" if distributed.size() > 1 else ""
    notice(f"Device: {where}{shared}.")
    config, start = trainer.config, Start.of(trainer.config)
    data = start.resplit(trainer.prepare(images), images.is_split)
    if resumed:
        resume.check_same_data(resumed, data)
        if resume.wants_more_epochs(resumed, config):
            resume.check_can_go_on(resumed)
            started -= _training_seconds(resumed)
        elif resumed.is_finished:
            notice(f"{resumed.folder} has already finished.")
            return Classifier.load(resumed.folder, trainer.device)
    task = task_of(data.images)
    if not distributed.is_leader():
        follower = Monitor()
        follower.checkpoint = resumed.folder / resume.CHECKPOINT_FILE if resumed else None
        return trainer.fit(data, task, follower).model
    with ExitStack() as logs:
        writer = RunWriter(data, config, name, out, resumed, logs)
        return writer.finish(start.remembered(trainer.fit(data, task, writer)), started)


def _training_seconds(run: Run) -> float:
    return float(json.loads((run.folder / "metrics.json").read_bytes()).get("training_seconds", 0))


class RunWriter(Monitor):
    """Fills a run's folder, which it makes only once the recipe can no longer be refused."""

    def __init__(
        self,
        data: ScannedSet,
        config: Config,
        name: RunName,
        out: Path | None,
        resumed: Run | None,
        logs: ExitStack,
    ) -> None:
        self._data, self._config, self._logs = data, config, logs
        self._open_run = lambda: resumed or Run.create(name, out, config, data.digest)
        if resumed and resumed.is_finished:
            self._open_run = lambda: resume.follow_on(resumed, config, beside=bool(out))

    def begin(self) -> None:
        self._run = self._open_run()
        self._run.tidy()
        self.folder = folder = self._run.folder
        self.checkpoint = folder / resume.CHECKPOINT_FILE
        write_lists(self._data.images, folder, self._config.seed)
        self._board = self._logs.enter_context(open_board(folder / "visualdl"))
        notice(f"Run: {folder}. To see it in VisualDL: {view_command(folder / 'visualdl')}")

    def on_epoch(self, row: dict[str, float]) -> None:
        self._board.add_epoch(row)

    def finish(self, fit: Fit, started: float, more: dict[str, Any] | None = None) -> Classifier:
        """Save and report. `more` goes into metrics.json."""
        folder, seconds = self._run.folder, round(time.monotonic() - started, 1)
        (folder / MODEL_FILE).unlink(missing_ok=True)  # from a run that was stopped in its report
        model = Classifier(fit.model.parts, fit.model.save(folder / MODEL_FILE))
        figures = {
            "model": model.title,
            "data": self._data.images.name,
            "count": 0,
            "accuracy": None,
        }
        if fit.evaluation and fit.sample:
            evaluation = replace(fit.evaluation, model=model.title)
            self._run.keep_evaluation(evaluation)
            self._describe(
                Findings(
                    model=model,
                    evaluation=evaluation,
                    data=self._data,
                    sample=fit.sample,
                    wants_heat_maps=self._config.report.heat_maps,
                    config=self._config,
                    held_out=fit.held_out,
                    history=fit.history,
                    candidates=fit.candidates,
                )
            )
            figures = evaluation.as_dict()
        write_json(
            folder / "metrics.json",
            {
                **figures,
                "training_seconds": seconds,
                "history": fit.history,
                "candidates": fit.candidates,
                **(more or {}),
            },
        )
        return model

    def _describe(self, findings: Findings) -> None:
        self._board.add_results(findings, write_report(self._run.folder, findings), self._config)
