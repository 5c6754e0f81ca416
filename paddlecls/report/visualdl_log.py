"""The VisualDL log."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from paddlecls.config import Config

if TYPE_CHECKING:
    from visualdl import LogWriter

    from paddlecls.report.findings import Findings

_TAGS = {
    "loss": "train/loss",
    "accuracy": "train/accuracy",
    "learning_rate": "train/learning_rate",
    "eval_loss": "eval/loss",
    "eval_accuracy": "eval/accuracy",
}


class Board:
    """Writes curves as epochs end, and pictures once the run has."""

    def __init__(self, writer: "LogWriter") -> None:
        self._writer = writer

    def add_epoch(self, row: dict[str, float]) -> None:
        """Extend the curves."""
        for key in row.keys() & _TAGS.keys():
            self._writer.add_scalar(_TAGS[key], row[key], int(row["epoch"]))
        self._writer.flush()

    def add_results(self, findings: "Findings", plots: dict[str, Path], config: Config) -> None:
        """Add the figures, confusion matrix, mistakes, embeddings and hyper-parameters."""
        writer, evaluation = self._writer, findings.evaluation
        figures = {"final/accuracy": evaluation.accuracy, "final/loss": evaluation.loss}
        for tag, value in figures.items():
            writer.add_scalar(tag, value, 0)
        # VisualDL fails on a bool, hides a key with a dot, and freezes on dozens of them.
        usual = Config().flattened()
        settings = {
            key.replace(".", "_"): value if type(value) in (int, float) else str(value)
            for key, value in config.flattened().items()
            if value != usual[key] or key in ("seed", "model.name")
        }
        writer.add_hparams(settings, list(figures))
        for name in plots.keys() & {"confusion", "mistakes"}:
            with Image.open(plots[name]) as plot:
                writer.add_image(f"final/{name}", np.asarray(plot.convert("RGB")), 0)
        labels, points = findings.feature_map
        writer.add_embeddings(
            "features", mat=points, metadata=[findings.model.card.classes[at] for at in labels]
        )


@contextmanager
def open_board(folder: Path) -> Iterator[Board]:
    """Start the log afresh: a resumed run writes its earlier epochs again."""
    from visualdl import LogWriter

    for old in folder.glob("vdlrecords.*"):
        old.unlink()
    with LogWriter(str(folder), flush_secs=1) as writer:
        yield Board(writer)


def _relative(folder: Path) -> str:
    """VisualDL never loads the embeddings of an absolute folder."""
    try:
        return os.path.relpath(folder)
    except ValueError:  # it is on another drive
        return str(folder)


def view_command(folder: Path) -> str:
    """Return the command that shows the log, on this machine only and with no telemetry."""
    is_on_path = shutil.which("visualdl")  # not so in an environment that was never activated
    program = "visualdl" if is_on_path else os.path.join(sysconfig.get_path("scripts"), "visualdl")
    words = [
        program,
        "--logdir",
        _relative(folder),
        "--host",
        "127.0.0.1",
        "--language",
        "en",
        "--disable-telemetry",
    ]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
